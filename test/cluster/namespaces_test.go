package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// Of three namespaces, A is the one that lists name, B the one that selectors
// match, and C neither.
const (
	none    = ""
	all     = "ABC"
	invalid = "invalid"
	pruned  = "whatever CAPA's schema leaves"
)

var allowedNamespacesTable = []struct{ allowed, ours, capas string }{
	{"", none, none},
	{"null", none, none},
	{"{list: []}", none, none},
	{"{selector: {matchLabels: {}}}", none, none},
	{"{}", all, all},
	{"{all: true}", all, pruned},
	{"{all: null}", none, pruned},
	{"{selector: {}}", none, all},
	{"{selector: null}", none, all},
	{"{list: null}", none, all},
	{"{list: null, selector: {}}", none, all},
	{"{list: null, selector: null}", none, all},
	{"{list: [], selector: {}}", none, none},
	{"{list: [$A], selector: {}}", "A", "A"},
	{"{list: [$A]}", "A", "A"},
	{"{selector: {matchLabels: {team: $B}}}", "B", "B"},
	{"{selector: {matchExpressions: [{key: team, operator: In, values: [$B]}]}}", "B", "B"},
	{"{list: [$A], selector: {matchLabels: {team: $B}}}", "AB", "AB"},
	{"{lists: [$A]}", invalid, pruned},
	{"{selector: {matchLabel: {team: $B}}}", invalid, pruned},
	{"{selector: {matchLabels: {team: $B}, matchExpression: [{key: gold, operator: Exists}]}}", invalid, pruned},
	{"{selector: {matchExpressions: [{key: team, operator: Exists, value: [gold]}]}}", invalid, pruned},
	{"{selector: {matchLabels: {team: $B, tier: null}}}", invalid, pruned},
}

// writers are the ways in which tools write an object. Each treats nulls and
// unknown keys differently.
var writers = map[string]func(e *environment, manifest string){
	"create": func(e *environment, manifest string) {
		testenv.NoError(e.t, e.Client.Create(e.t.Context(), kubetest.Decode(e.t, manifest)[0], client.FieldValidation("Ignore")))
	},
	"server-side-apply": func(e *environment, manifest string) { e.Apply(e.t, manifest) },
	"kubectl-apply": func(e *environment, manifest string) {
		if _, stderr, code := e.kubectl("apply", "--filename="+e.writeFile("role.yaml", "---\n"+manifest)); code != 0 {
			e.t.Fatal(stderr)
		}
	},
}

func TestAllowedNamespacesMeansTheSameAfterARoundTrip(t *testing.T) {
	t.Parallel()
	for _, group := range []string{"credbroker", "capa"} {
		t.Run(group, func(t *testing.T) {
			e := newEnvironment(t)
			e.InstallCRDs(t, kubetest.CAPA)
			namespaces := [...]string{e.a, e.b, e.Namespace(t, "c")}
			e.Apply(t, e.expand(core("Namespace", "name: $B, labels: {team: $B}")))
			object, flags := resource, []string{}
			if group == "capa" {
				object, flags = capaResource, []string{"--aws-identities=capa"}
			}
			e.apply(grant("namespaces: {all: true}, aws: {}"), object("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {}"))

			wants := map[string]string{}
			for how, write := range writers {
				for i, row := range allowedNamespacesTable {
					name, spec, want := fmt.Sprint(how, "-", i), `roleARN: "arn:aws:iam::222222222222:role/r"`, row.ours
					if group == "capa" {
						want = row.capas
					}
					switch {
					case want == pruned:
						continue
					case how == "server-side-apply" && group == "capa" && strings.Contains(row.allowed, "selector: null"):
						continue // It refuses a null that the schema does not allow.
					}
					if row.allowed != "" {
						spec += ", allowedNamespaces: " + row.allowed
					}
					manifest := e.expand(object("AWSClusterRoleIdentity", "name: "+name, spec))
					write(e, manifest)
					t.Cleanup(func() { e.delete(manifest) })
					wants[name] = want
				}
			}

			b := e.serve(flags...)
			for name, want := range wants {
				if got := b.admitted("AWSClusterRoleIdentity/"+name, namespaces); got != want {
					t.Errorf("row %s admits %q, want %q", name, got, want)
				}
			}
		})
	}
}

// admitted returns the letters of the namespaces that may use an identity.
func (b *broker) admitted(identity string, namespaces [3]string) (letters string) {
	b.t.Helper()
	for i, namespace := range namespaces {
		switch refusal := b.explain(aws(namespace, identity)).GetRefusal(); brokerv1.Reason(refusal.GetReason()) {
		case "":
			letters += all[i : i+1]
		case brokerv1.ReasonNamespaceNotAllowed:
		case brokerv1.ReasonCredentialInvalid:
			return invalid
		default:
			return refusal.String()
		}
	}
	return letters
}
