package cliflags

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
)

func parseTokenRequest(line string) (*brokerv1.GetTokenRequest, error) {
	var (
		subject Target
		shape   TokenOptions
	)
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	subject.Bind(flags)
	shape.Bind(flags)
	if err := flags.Parse(strings.Fields(line)); err != nil {
		return nil, err
	}
	if err := ApplyEnvironment(flags); err != nil {
		return nil, err
	}
	target, err := subject.Target()
	return &brokerv1.GetTokenRequest{Target: target, Options: shape.Options()}, err
}

func TestEveryFieldOfARequestHasAFlag(t *testing.T) {
	for _, tc := range []struct{ line, want string }{
		{"-n a --azure", `target {namespace: "a" azure {}} options {}`},
		{
			"-n a --azure --object K/n --consistent-read --owner g/v1/Kind/rg --subscription-id s --last-credential l --deleting" +
				" --scope x --tenant-id t --enable-cae --claims {} --min-validity 1m --rejected-fingerprint f",
			`target {namespace: "a" object: "K/n" consistent_read: true
				azure {owner {api_version: "g/v1" kind: "Kind" name: "rg"} subscription_id: "s" last_credential: "l" deleting: true}}
			options {azure {scopes: "x" tenant_id: "t" enable_cae: true claims: "{}"} min_validity {seconds: 60} rejected_fingerprint: "f"}`,
		},
		{
			"-n a --azure --owner AzureResourceGroup/rg",
			`target {namespace: "a" azure {owner {api_version: "credbroker.dev/v1alpha1" kind: "AzureResourceGroup" name: "rg"}}} options {}`,
		},
		{
			"-n a --aws --identity Kind/n --account-id 1 --region r",
			`target {namespace: "a" aws {identity_ref {kind: "Kind" name: "n"} account_id: "1" region: "r"}} options {}`,
		},
	} {
		var want brokerv1.GetTokenRequest
		if err := prototext.Unmarshal([]byte(tc.want), &want); err != nil {
			t.Fatal(err)
		}
		if got, err := parseTokenRequest(tc.line); err != nil || !proto.Equal(got, &want) {
			t.Errorf("%s: got %v, %v", tc.line, got, err)
		}
	}
}

func TestAnUnclearTargetNamesTheFlag(t *testing.T) {
	for line, want := range map[string]string{
		"--azure":                       "--namespace",
		"-n a":                          "--azure or --aws",
		"-n a --azure --aws":            "not both",
		"-n a --azure --identity K/n":   "--identity needs --aws",
		"-n a --aws --scope x":          "--scope needs --azure",
		"-n a --aws --identity prod":    "KIND/NAME",
		"-n a --azure --owner Kind/foo": "GROUP/VERSION/KIND/NAME",
	} {
		if _, err := parseTokenRequest(line); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}
