package report_test

import (
	"fmt"
	"slices"
	"testing"

	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestANewTenantUnderOneGrantGainsExactlyItsOwnRole(t *testing.T) {
	tenant := func(name string) []string { return list(fx.Namespace(name), fx.Role("team-"+name, "", "{all: true}")) }
	before := append(tenant("a"), fx.Controller("{all: true}"),
		fx.Grant("tenants", "spiffe://cluster.local/ns/{namespace}/sa/*", "namespaces: {all: true}", "awsRoleIdentities: ['team-{namespace}']", "allowSTSEndpoint: true"))
	after := append(tenant("b"), before...)
	if rp := newReport(t, after...); len(rp.Errors) > 0 {
		t.Errorf("the errors are %v", rp.Errors)
	}
	diff := compare(t, before, after)
	var gained []string
	for _, change := range diff.Gains {
		for _, row := range change.Gained {
			gained = append(gained, fmt.Sprint(row.Caller, " ", row.Via, " ", row.Namespace, " ", row.Source))
		}
	}
	want := list(
		"spiffe://cluster.local/ns/b/sa/* certificate b AWSClusterRoleIdentity/team-b",
		"spiffe://cluster.local/ns/b/sa/* sts-endpoint b AWSClusterRoleIdentity/team-b",
	)
	if slices.Sort(gained); !slices.Equal(gained, want) || len(diff.Losses) > 0 {
		t.Errorf("gained %q, and lost %v", gained, diff.Losses)
	}
}
