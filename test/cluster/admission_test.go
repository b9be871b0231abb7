package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// admit is a dry run by a client that, unlike kubectl, does not ask the API server
// to refuse unknown keys.
func (e *environment) admit(manifest string) error {
	o := kubetest.Decode(e.t, e.expand(manifest))[0]
	return e.Client.Create(e.t.Context(), o, client.DryRunAll, client.FieldValidation("Ignore"))
}

func TestAdmissionRefusesWhatASchemaCanTell(t *testing.T) {
	t.Parallel()
	const arn = "arn:aws:iam::222222222222:role/r"
	aRole := func(spec string) string { return role("r", arn, "allowedNamespaces: {}, "+spec) }
	webIdentity := func(spec string) string {
		return resource("AWSServiceAccountIdentity", "namespace: $A, name: r", fmt.Sprintf("roleARN: %q, %s", arn, spec))
	}
	aGrant := func(spec string) string { return resource("CallerGrant", "name: g", spec) }
	shared := func(spec string) string {
		return sharedIdentity(cloudsim.App{TenantID: tenant, ClientID: tenant}, "allowedNamespaces: {}, "+spec)
	}
	e := newEnvironment(t)
	for _, c := range []struct{ manifest, names string }{
		{role("r", "arn:aws:iam::123456789:role/CAPARole", ""), "12-digit account"},
		{role("r", "arn:aws-moon:iam::222222222222:role/r", ""), "spec.roleARN"},
		{role("r", arn, "allowedNamespaces: {list: test}"), "spec.allowedNamespaces.list"},
		{role("r", arn, "allowedNamespaces: {list: ['team-*']}"), "spec.allowedNamespaces.list[0]"},
		{aRole("durationSeconds: 899"), "spec.durationSeconds"},
		{aRole("durationSeconds: 43201"), "spec.durationSeconds"},
		{aRole("sessionName: two words"), "spec.sessionName"},
		{aRole("externalID: x"), "spec.externalID"},
		{aRole("sourceIdentity: 'aws:me'"), "spec.sourceIdentity"},
		{aRole("inlinePolicy: ' '"), "spec.inlinePolicy"},
		{aRole("inlinePolicy: ''"), "spec.inlinePolicy"},
		{aRole(`policyARNs: '["RestrictedCAPAPolicy"]'`), "spec.policyARNs"},
		{aRole("policyARNs: [RestrictedCAPAPolicy]"), "spec.policyARNs[0]"},
		{aRole(`tags: '["company": "acme"]'`), "spec.tags"},
		{aRole("tags: {'AWS:team': a}"), "spec.tags"},
		{aRole("sourceIdentityRef: {kind: AWSServiceAccountIdentity, name: r}"), "spec.sourceIdentityRef.kind"},
		{aRole("inlinePolicy: null"), "a key that is blank"},
		{aRole("policyARNs: null"), "a key that is blank"},
		{aGrant("callers: [a], explainOnly: null"), "a key that is blank"},
		{aRole("inlinePolcy: '{}'"), "not one of allowedNamespaces, roleARN"},
		{aRole("sourceIdentityRefs: {kind: AWSClusterStaticIdentity, name: keys}"), "not one of"},
		{webIdentity("policyArns: []"), "not one of roleARN"},
		{webIdentity("expirationSeconds: 599"), "spec.expirationSeconds"},
		{webIdentity("serviceAccountName: other/name"), "spec.serviceAccountName"},
		{resource("AWSClusterControllerIdentity", "name: second", ""), "name it default"},
		{resource("AWSClusterStaticIdentity", "name: s", ""), "spec.secretRef"},
		{resource("AWSClusterStaticIdentity", "name: s", "secretRef: {name: keys, namespce: other}"), "not one of name, namespace"},
		{resource("AzureResourceGroup", "namespace: $A, name: rg", "azureName: a/b"), "spec.azureName"},
		{aRole("sessionName: '{cluster}'"), "spec.sessionName"},
		{aRole("sourceIdentity: '{{namespace}}'"), "spec.sourceIdentity"},
		{resource("AWSClusterStaticIdentity", "name: s", "secretRef: {name: keys}, partition: china"), "spec.partition"},
		{sharedIdentity(cloudsim.App{TenantID: "common", ClientID: tenant}, ""), "spec.tenantID"},
		{sharedIdentity(cloudsim.App{TenantID: tenant, ClientID: "previews"}, ""), "spec.clientID"},
		{shared("additionalTenants: ['*']"), "spec.additionalTenants[0]"},
		{shared("secretRf: {name: s}"), "not one of allowedNamespaces, tenantID"},
		{aGrant("callers: [a], allowEnrolment: true"), "not one of callers"},
		{aGrant("callers: [a], awsRoleIdentities: ['*']"), "spec.awsRoleIdentities[0]"},
		{aGrant("callers: [a], azure: {allowIdentities: [AzureSharedIdentity/a]}"), "spec.azure.allowIdentities[0]"},
		{aGrant("callers: []"), "spec.callers"},
		{aGrant("callers: ['spiffe://cluster.local/*']"), "spec.callers[0]"},
		{aGrant("callers: ['spiffe://cluster.local/ns/team-{namespace}']"), "spec.callers[0]"},
		{aGrant("callers: ['spiffe://c/ns/{namespace}/sa/app-*']"), "spec.callers[0]"},
		{aGrant("callers: [a], awsRoleIdentities: ['{namespace}-{namespace}']"), "spec.awsRoleIdentities[0]"},
		{aGrant("callers: [a], explainonly: true"), "not one of callers"},
		{aGrant("callers: [a], namespaces: {all: true, list: [a]}"), "cannot be combined"},
		{aGrant("callers: [a], aws: {allowSources: [default]}"), "spec.aws.allowSources[0]"},
	} {
		if err := e.admit(c.manifest); err == nil || !strings.Contains(err.Error(), c.names) {
			t.Errorf("%s\ngot %v, want a refusal with %q", c.manifest, err, c.names)
		}
	}

	// Each has every field of its kind, which the rules that count keys must know.
	const roleFields = `sessionName: s1, durationSeconds: 900, inlinePolicy: "{}\n", policyARNs: ["arn:aws:iam::aws:policy/p"]`
	for _, manifest := range []string{
		aRole(roleFields + `, externalID: id, tags: {équipe: a}, transitiveTags: [équipe], sourceIdentity: me, sourceIdentityRef: {kind: AWSClusterRoleIdentity, name: j}`),
		aRole(`sessionName: "", externalID: "", tags: {}, inlinePolicy: none`),
		webIdentity(roleFields + ", serviceAccountName: a, audiences: [a], expirationSeconds: 600"),
		resource("AWSClusterStaticIdentity", "name: s", "secretRef: {name: keys, namespace: other}, partition: aws-cn"),
		aRole(`sessionName: "{namespace}", sourceIdentity: "k8s-{namespace}@prod"`),
		aGrant("callers: ['spiffe://c/ns/{namespace}/sa/*'], awsRoleIdentities: ['team-{namespace}', '{namespace}'], azure: {allowIdentities: ['{namespace}.app']}"),
		shared("additionalTenants: [contoso.example], secretRef: {name: s, namespace: other}"),
		aGrant("callers: ['spiffe://c/ns/{namespace}/sa/d', 'local:sidecar'], namespaces: {all: true}, azure: {allowIdentities: ['*']}, aws: {}, " +
			"awsRoleIdentities: [r], explainOnly: false, allowEnrollment: true, allowSTSEndpoint: true, allowEntraEndpoint: true, allowEntraAudience: true, allowStatus: true"),
	} {
		if err := e.admit(manifest); err != nil {
			t.Errorf("%s\n%v", manifest, err)
		}
	}
}

func TestTheControllerIdentityCannotBeEdited(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.apply(controllerIdentity)
	for _, spec := range []string{"allowedNamespaces: null", "allowedNamespaces: {list: [a]}", "allowedNamespaces: {list: null}"} {
		err := e.TryApply(t, resource("AWSClusterControllerIdentity", "name: default", spec))
		if err == nil || !strings.Contains(err.Error(), "cannot be edited") {
			t.Errorf("changing the spec to {%s} gave %v", spec, err)
		}
	}
	e.apply(resource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {all: true}"))
}

func TestTheExamplesAreAdmitted(t *testing.T) {
	t.Parallel()
	c := sharedCluster(t)
	for _, prefix := range []string{"azure", "aws", "grant", "shared"} {
		paths, _ := filepath.Glob(testenv.Path("deploy", "examples", prefix+"*.yaml"))
		if len(paths) == 0 {
			t.Errorf("there is no example %s*.yaml", prefix)
		}
		for _, path := range paths {
			manifests, err := os.ReadFile(path)
			testenv.NoError(t, err)
			for _, o := range kubetest.Decode(t, string(manifests)) {
				if namespace := o.GetNamespace(); namespace != "" {
					c.Apply(t, core("Namespace", "name: "+namespace))
				}
				err := c.Client.Create(t.Context(), o, client.DryRunAll, client.FieldValidation("Strict"))
				if client.IgnoreAlreadyExists(err) != nil {
					t.Errorf("%s: %v", filepath.Base(path), err)
				}
			}
		}
	}
}
