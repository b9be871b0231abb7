package install_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/test/internal/certmanager"
)

func everyOption(t *testing.T) string { return readFile(t, "testdata/every-option.yaml") }

func TestTwoRendersAreIdentical(t *testing.T) {
	for _, values := range []string{"", everyOption(t)} {
		if diff := cmp.Diff(render(t, values), render(t, values)); diff != "" {
			t.Error(diff)
		}
	}
}

func TestWithNoValuesBothDeploymentsUseACAThatOnlyTheirNamespaceCanReach(t *testing.T) {
	rendered := render(t, "")
	deployments := typed[appsv1.Deployment](t, rendered, "Deployment")
	if len(deployments) != 2 || *deployments["credbroker"].Spec.Replicas != 2 || deployments["credbroker-keyvault"] == nil {
		t.Errorf("the Deployments are %v", deployments)
	}
	issuers := typed[struct{}](t, rendered, "Issuer")
	certificates := typed[certmanager.Certificate](t, rendered, "Certificate")
	if len(certificates) != 3 {
		t.Errorf("want the CA's, the broker's and the reconciler's certificates, got %v", certificates)
	}
	for name, c := range certificates {
		if issuer := c.Spec.IssuerRef; issuer.Kind != "Issuer" || issuers[issuer.Name] == nil {
			t.Errorf("%s is signed by %v, which is not one of the chart's Issuers", name, issuer)
		}
	}
}

func TestYourOwnSecretsNeedNoCertManager(t *testing.T) {
	rendered := render(t, "{tls: {secrets: {broker: mine}}, keyvault: {enabled: false}}")
	for _, kind := range []string{"Certificate", "Issuer", "CallerGrant"} {
		if objects := rendered.ofKind(t, kind); len(objects) > 0 {
			t.Errorf("rendered %v", objects)
		}
	}
}

func TestTheReconcilerIsGrantedOnlyTenantsARMTokens(t *testing.T) {
	for values, namespaces := range map[string]v1alpha1.GrantedNamespaces{
		"":                        {All: true},
		"watchNamespaces: [a, b]": {List: []string{"a", "b"}},
	} {
		want := v1alpha1.CallerGrantSpec{
			Callers:    []string{"spiffe://cluster.local/ns/credbroker-system/sa/credbroker-keyvault"},
			Namespaces: namespaces, Azure: &v1alpha1.AzureGrant{},
		}
		got := typed[v1alpha1.CallerGrant](t, render(t, values), "CallerGrant")["credbroker-keyvault"]
		if diff := cmp.Diff(want, got.Spec); diff != "" {
			t.Errorf("with %q: %s", values, diff)
		}
	}
}

func TestAnEmptyListOfPeersAdmitsNobody(t *testing.T) {
	policies := typed[networkingv1.NetworkPolicy](t, render(t, "networkPolicy: {callers: [], scrapers: []}"), "NetworkPolicy")
	if rules := policies["credbroker-keyvault"].Spec.Ingress; len(rules) > 0 {
		t.Errorf("the reconciler admits %v", rules)
	}
	reconciler := networkingv1.NetworkPolicyPeer{PodSelector: &policies["credbroker-keyvault"].Spec.PodSelector}
	if rules := policies["credbroker"].Spec.Ingress; len(rules) != 1 || !cmp.Equal(rules[0].From, []networkingv1.NetworkPolicyPeer{reconciler}) {
		t.Errorf("the broker admits %v, want only the reconciler", rules)
	}
}

func TestTheGracePeriodIsLongerThanTheDelayAndTheDrain(t *testing.T) {
	pod := brokerPod(t, "broker: {shutdownDelaySeconds: 60}")
	grace := time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second
	if args := pod.Containers[0].Args; !slices.Contains(args, "--shutdown-delay=60s") || grace <= time.Minute+15*time.Second {
		t.Errorf("a grace of %v for %q", grace, args)
	}
}

func brokerPod(t *testing.T, values string) corev1.PodSpec {
	t.Helper()
	return typed[appsv1.Deployment](t, render(t, values), "Deployment")["credbroker"].Spec.Template.Spec
}

func TestReplicasAvoidEachOtherAlsoOnNodesWithNoZone(t *testing.T) {
	rendered := render(t, "pods: {affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}}")
	for name, d := range typed[appsv1.Deployment](t, rendered, "Deployment") {
		want := &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{{Weight: 1}}},
			PodAntiAffinity: &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{
				{Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: d.Spec.Selector}},
			}},
		}
		if diff := cmp.Diff(want, d.Spec.Template.Spec.Affinity); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

// A kubelet gives a volume's files to root and, if the pod has one, to its fsGroup.
func TestTheKeyIsReadableWithAndWithoutAnFSGroup(t *testing.T) {
	for values, want := range map[string]int32{"": 0o440, "pods: {runAs: null}": 0o444} {
		pod := brokerPod(t, values)
		if mode := *pod.Volumes[0].Projected.DefaultMode; mode != want || (pod.SecurityContext.FSGroup == nil) != (mode&0o004 != 0) {
			t.Errorf("with %q the mode is %#o, under %v", values, mode, pod.SecurityContext)
		}
	}
}

func TestTheBrokersOwnTokenIsForItsAzureCloud(t *testing.T) {
	const gateway = "endpoints: {authorityHost: 'https://a.test', armEndpoint: 'https://b.test', armAudience: '%s'}"
	for azure, want := range map[string]string{
		"cloud: public": "api://AzureADTokenExchange",
		"cloud: usgov":  "api://AzureADTokenExchangeUSGov",
		"cloud: china":  "api://AzureADTokenExchangeChina",

		fmt.Sprintf(gateway, "https://management.core.usgovcloudapi.net/"): "api://AzureADTokenExchangeUSGov",
		fmt.Sprintf(gateway, "https://management.chinacloudapi.cn"):        "api://AzureADTokenExchangeChina",
		fmt.Sprintf("cloud: china, "+gateway, "https://b.test"):            "api://AzureADTokenExchange",
	} {
		pod := brokerPod(t, "broker: {identity: {azureWorkloadIdentity: true}, azure: {"+azure+"}}")
		if got := pod.Volumes[1].Projected.Sources[0].ServiceAccountToken.Audience; got != want {
			t.Errorf("with %s the audience is %s, want %s", azure, got, want)
		}
	}
}

// Piped to kubectl delete, a CRD would take every object of its kind with it.
func TestHelmTemplatePrintsTheCRDsOnlyIfAsked(t *testing.T) {
	if crds := render(t, "").ofKind(t, "CustomResourceDefinition"); len(crds) > 0 {
		t.Errorf("it prints %d CRDs by default", len(crds))
	}
	expectCRDs(t, render(t, "", "--include-crds"))
	expectCRDs(t, render(t, "templateCRDs: true"))
	expectCRDs(t, manifests(run(t, helmEnv(t, os.DevNull), testenv.Program(t, "helm"), "show", "crds", chart)))
}

func generatedCRDs(t *testing.T) (all manifests) {
	t.Helper()
	paths, err := filepath.Glob(testenv.Path("deploy", "crds", "*.yaml"))
	testenv.NoError(t, err)
	for _, path := range paths {
		all += manifests(readFile(t, path))
	}
	return all
}

func expectCRDs(t *testing.T, rendered manifests) {
	t.Helper()
	const kind = "CustomResourceDefinition"
	want := typed[map[string]any](t, generatedCRDs(t), kind)
	if diff := cmp.Diff(want, typed[map[string]any](t, rendered, kind)); diff != "" || len(rendered.ofKind(t, kind)) != len(want) {
		t.Errorf("want the %d CRDs of deploy/crds: %s", len(want), diff)
	}
}

func TestABadValueStopsTheRenderAndIsNamed(t *testing.T) {
	cases := map[string]string{
		"watchNamespace: [a]":        "watchNamespace",
		"watchNamespaces: a":         "watchNamespaces",
		"watchNamespaces: [a, a]":    "watchNamespaces",
		`watchNamespaces: [""]`:      "watchNamespaces",
		`watchNamespaces: ["a,b"]`:   "watchNamespaces",
		"image: {repository: 'a:1'}": "repository",
		"pods: {runAs: 0}":           "runAs",

		"broker: {replicaCount: 3}":                                         "replicaCount",
		"broker: {replicas: 0}":                                             "replicas",
		"broker: {maxStaleness: 15}":                                        "maxStaleness",
		"broker: {logLevel: loud}":                                          "logLevel",
		"broker: {resources: {limits: {memory: 1GB}}}":                      "memory",
		"broker: {autoscaling: {enabled: true, maxReplicas: 1}}":            "maxReplicas",
		"broker: {azure: {cloud: mars}}":                                    "cloud",
		"broker: {azure: {endpoints: {authorityHost: 'https://a.test'}}}":   "armEndpoint",
		"broker: {aws: {identities: capa, createControllerIdentity: true}}": "createControllerIdentity",
		"broker: {identity: {awsRoleARN: broker}}":                          "awsRoleARN",

		"broker: {azure: {extraOwnerKinds: [{kind: A, group: '', resource: as}]}}": "group",
		"broker: {identity: {awsRoleARN: 'arn:aws-cn:iam::100000000000:role/a'}}":  "broker.aws.region",
		"broker: {autoscaling: {enabled: true}, resources: {requests: null}}":      "requests.cpu",

		"enrollment: {enable: true}": "enable",
		"enrollment: {duration: 60}": "duration",
		"sts: {audience: 'a b'}":     "audience",
		"keyvault: {enroll: true}":   "enrollment.enabled",
		"{enrollment: {enabled: true}, keyvault: {enroll: true}, tls: {secrets: {broker: mine}}}": "enrollment.caSecret",

		"keyvault: {grant: {allowIdentities: a}}":                         "allowIdentities",
		"keyvault: {enabled: 'false'}":                                    "enabled",
		"keyvault: {grant: {namespaceSelector: {matchLabel: {a: b}}}}":    "matchLabel",
		"tls: {secrets: {broker: mine}}":                                  "tls.secrets.keyvault",
		"tls: {secrets: {keyvault: mine}}":                                "tls.secrets.broker",
		"tls: {certManager: {issuerRef: {name: a}}}":                      "kind",
		"tls: {certManager: {issuerRef: {kind: ClusterIssuer, name: a}}}": "issuerRestrictsNames",
	}
	for values, name := range cases {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			testenv.WantMentions(t, tryHelm(t, os.DevNull, "template", chart, "--values="+tempFile(t, values)), name)
		})
	}
}
