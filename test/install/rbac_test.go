package install_test

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/credbroker/credbroker/internal/testenv"
)

// rights lists what each ServiceAccount is bound to, and what each unbound role
// holds, as sorted lines of "WHERE RESOURCE.GROUP[NAMES] VERBS".
func rights(t *testing.T, m manifests) map[string][]string {
	t.Helper()
	type role struct{ namespace, name string }
	holders := map[role][]string{}
	for _, object := range slices.Concat(m.ofKind(t, "ClusterRoleBinding"), m.ofKind(t, "RoleBinding")) {
		var binding rbacv1.RoleBinding
		testenv.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &binding))
		if binding.RoleRef.Kind+"Binding" != binding.Kind {
			t.Fatalf("the %s %s binds a %s", binding.Kind, binding.Name, binding.RoleRef.Kind)
		}
		for _, subject := range binding.Subjects {
			bound := role{binding.Namespace, binding.RoleRef.Name}
			holders[bound] = append(holders[bound], subject.Namespace+"/"+subject.Name)
		}
	}

	held := map[string][]string{}
	for _, object := range slices.Concat(m.ofKind(t, "ClusterRole"), m.ofKind(t, "Role")) {
		var r rbacv1.ClusterRole
		testenv.NoError(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &r))
		who, bound := holders[role{r.Namespace, r.Name}]
		if delete(holders, role{r.Namespace, r.Name}); !bound {
			who = []string{r.Name}
		}
		for _, holder := range who {
			held[holder] = append(held[holder], describe(cmp.Or(r.Namespace, "cluster"), r.Rules)...)
			slices.Sort(held[holder])
		}
	}
	if len(holders) > 0 {
		t.Fatalf("roles from elsewhere are bound: %v", holders)
	}
	return held
}

func describe(where string, rules []rbacv1.PolicyRule) (lines []string) {
	shorten := strings.NewReplacer("get,list,watch,create,update,patch,delete", "write", "get,list,watch", "read")
	for _, rule := range rules {
		for _, resource := range slices.Concat(rule.Resources, rule.NonResourceURLs) {
			what := strings.TrimSuffix(resource+"."+strings.Join(rule.APIGroups, ","), ".")
			if len(rule.ResourceNames) > 0 {
				what += fmt.Sprint(rule.ResourceNames)
			}
			lines = append(lines, where+" "+what+" "+shorten.Replace(strings.Join(rule.Verbs, ",")))
		}
	}
	return lines
}

func in(where string, rights ...string) (lines []string) {
	for _, right := range rights {
		lines = append(lines, where+" "+right)
	}
	return lines
}

func sorted(lists ...[]string) []string { return slices.Sorted(slices.Values(slices.Concat(lists...))) }

const broker, reconciler = "credbroker-system/credbroker", "credbroker-system/credbroker-keyvault"

func TestTheChartGrantsExactlyTheseRights(t *testing.T) {
	brokerAlways := sorted(
		in("cluster",
			"namespaces read",
			"callergrants.credbroker.dev read",
			"callergrants/status.credbroker.dev patch",
			"azuresharedidentities.credbroker.dev read",
			"azuresharedidentities/status.credbroker.dev patch",
			"awsclustercontrolleridentities.credbroker.dev read",
			"awsclustercontrolleridentities/status.credbroker.dev patch",
			"awsclusterroleidentities.credbroker.dev read",
			"awsclusterroleidentities/status.credbroker.dev patch",
			"awsclusterstaticidentities.credbroker.dev read",
			"awsclusterstaticidentities/status.credbroker.dev patch"),
		in("credbroker-system",
			"leases.coordination.k8s.io create",
			"leases.coordination.k8s.io[credbroker-status] get,update"))
	brokerOnTenants := []string{
		"secrets read",
		"serviceaccounts/token[aso-workload aws-workload] create",
		"awsserviceaccountidentities.credbroker.dev read",
		"awsserviceaccountidentities/status.credbroker.dev patch",
		"azureresourcegroups.credbroker.dev read",
		"resourcegroups.resources.azure.com read",
	}
	reconcilerAlways := sorted(
		in("cluster",
			"namespaces read",
			"customresourcedefinitions.apiextensions.k8s.io[keyvaults.credbroker.dev] get",
			"keyvaults.credbroker.dev read,patch",
			"keyvaults/status.credbroker.dev patch"),
		in("credbroker-system",
			"events create,patch",
			"leases.coordination.k8s.io create",
			"leases.coordination.k8s.io[credbroker-keyvault] get,update"))
	reconcilerOnTenants := []string{
		"configmaps get",
		"azureresourcegroups.credbroker.dev read",
		"resourcegroups.resources.azure.com read",
		"events.events.k8s.io create,patch",
	}
	workloads := in("cluster",
		"awsserviceaccountidentities.credbroker.dev write",
		"azureresourcegroups.credbroker.dev write",
		"keyvaults.credbroker.dev write",
		"clusters.cluster.x-k8s.io write",
		"awsclusters.infrastructure.cluster.x-k8s.io write")
	policy := in("cluster",
		"callergrants.credbroker.dev write",
		"azuresharedidentities.credbroker.dev write",
		"awsclustercontrolleridentities.credbroker.dev write",
		"awsclusterroleidentities.credbroker.dev write",
		"awsclusterstaticidentities.credbroker.dev write")

	for values, want := range map[string]map[string][]string{
		"": {
			broker:     sorted(brokerAlways, in("cluster", brokerOnTenants...)),
			reconciler: sorted(reconcilerAlways, in("cluster", reconcilerOnTenants...)),

			"credbroker-infrastructure-provider":     sorted(workloads, policy),
			"credbroker-management-cluster-operator": sorted(workloads, policy),
			"credbroker-workload-cluster-operator":   sorted(workloads),
		},
		"{watchNamespaces: [a, b], userRoles: {enabled: false}}": {
			broker:     sorted(brokerAlways, in("credbroker-system", "secrets read"), in("a", brokerOnTenants...), in("b", brokerOnTenants...)),
			reconciler: sorted(reconcilerAlways, in("a", reconcilerOnTenants...), in("b", reconcilerOnTenants...)),
		},
		`{watchNamespaces: [a], userRoles: {enabled: false}, keyvault: {enabled: false},
		  broker: {writeStatus: false, federationServiceAccounts: [], aws: {identities: capa}, azure: {globalSecret: aso/settings}}}`: {
			broker: sorted(
				in("cluster",
					"namespaces read",
					"callergrants.credbroker.dev read",
					"azuresharedidentities.credbroker.dev read",
					"awsclustercontrolleridentities.infrastructure.cluster.x-k8s.io read",
					"awsclusterroleidentities.infrastructure.cluster.x-k8s.io read",
					"awsclusterstaticidentities.infrastructure.cluster.x-k8s.io read"),
				in("a",
					"secrets read",
					"awsserviceaccountidentities.credbroker.dev read",
					"azureresourcegroups.credbroker.dev read",
					"resourcegroups.resources.azure.com read"),
				[]string{"credbroker-system secrets read", "aso secrets read", "capa-system secrets read"}),
		},
	} {
		if diff := gocmp.Diff(want, rights(t, render(t, strings.ReplaceAll(values, "\t", " ")))); diff != "" {
			t.Errorf("with %q (-want +got):\n%s", values, diff)
		}
	}
}

func TestAnOptionAddsOnlyTheRightThatItNeeds(t *testing.T) {
	usual := rights(t, render(t, ""))[broker]
	const reviews = "cluster serviceaccounts get; cluster tokenreviews.authentication.k8s.io create"
	for values, want := range map[string]string{
		`broker: {federationServiceAccounts: ["*"]}`:                                   "cluster serviceaccounts/token create",
		"enrollment: {enabled: true}":                                                  reviews,
		"entra: {enabled: true}":                                                       reviews,
		"broker: {writeEvents: true}":                                                  "cluster events create",
		"sts: {enabled: true}":                                                         reviews,
		"broker: {aws: {createControllerIdentity: true}}":                              "cluster awsclustercontrolleridentities.credbroker.dev create",
		"broker: {azure: {extraOwnerKinds: [{kind: A, group: g.test, resource: as}]}}": "cluster as.g.test read",
	} {
		added := slices.DeleteFunc(rights(t, render(t, values))[broker], func(right string) bool { return slices.Contains(usual, right) })
		if strings.Join(added, "; ") != want {
			t.Errorf("%s adds %q, want %q", values, added, want)
		}
	}
}

func TestWithSecretNamesOnlyTheBrokersOwnNamespaceIsReadWhole(t *testing.T) {
	const named, own = " secrets[aso-credential settings] read", "credbroker-system secrets read"
	for namespaces, want := range map[string][]string{"[]": {"cluster" + named, own}, "[a]": {"a" + named, "aso" + named, own}} {
		held := rights(t, render(t, "{watchNamespaces: "+namespaces+", broker: {secretNames: [settings], azure: {globalSecret: aso/settings}}}"))[broker]
		if got := slices.DeleteFunc(held, func(right string) bool { return !strings.Contains(right, " secrets") }); !slices.Equal(got, want) {
			t.Errorf("in %s, the broker holds %q, want %q", namespaces, got, want)
		}
	}
}

func TestWithAFewNamespacesEventsGoOnlyWhereACredentialCanBe(t *testing.T) {
	held := rights(t, render(t, "{watchNamespaces: [a], broker: {writeEvents: true}}"))[broker]
	got := slices.DeleteFunc(held, func(right string) bool { return !strings.Contains(right, " events ") })
	want := []string{"a events create", "credbroker-system events create", "default events create"}
	if !slices.Equal(got, want) {
		t.Errorf("the broker holds %q, want %q", got, want)
	}
}

func TestWithoutAdmissionPoliciesTheReconcilerGetsNoClusterWideRightToVaults(t *testing.T) {
	rendered := render(t, "watchNamespaces: [a]", "--kube-version=1.29.0")
	held := rights(t, rendered)[reconciler]
	if slices.Contains(held, "cluster keyvaults.credbroker.dev read,patch") || !slices.Contains(held, "a keyvaults.credbroker.dev read,patch") {
		t.Errorf("the reconciler holds %q", held)
	}
	if policies := rendered.ofKind(t, "ValidatingAdmissionPolicy"); len(policies) > 0 {
		t.Errorf("rendered %v", policies)
	}
}
