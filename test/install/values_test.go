package install_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http/httpproxy"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// tryHelm returns Helm's message, or "" if it succeeds.
func tryHelm(t *testing.T, kubeconfig string, args ...string) string {
	t.Helper()
	_, stderr, code := testenv.Run(t, helmEnv(t, kubeconfig), testenv.Program(t, "helm"), args...)
	if code == 0 {
		return ""
	}
	_, message, _ := strings.Cut(stderr, "Error: ") // What comes before it names paths, and so the test.
	return message
}

// umbrella returns a chart that has ours as a subchart, with these default values.
func umbrella(t *testing.T, values string) string {
	t.Helper()
	dir := t.TempDir()
	run(t, helmEnv(t, os.DevNull), testenv.Program(t, "helm"), "package", chart, "--destination="+filepath.Join(dir, "charts"))
	testenv.NoError(t, os.WriteFile(filepath.Join(dir, "values.yaml"), []byte(values), 0o600))
	testenv.NoError(t, os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte(`{apiVersion: v2, name: platform, version: 1.0.0,
  dependencies: [{name: credbroker, version: ">=0.0.0-0", condition: credbroker.enabled}]}`), 0o600))
	return dir
}

func TestAsASubchartItRendersTheSameOrNothing(t *testing.T) {
	platform := umbrella(t, "{global: {team: platform}, credbroker: {enabled: true, watchNamespaces: [a]}}")
	template := func(flags ...string) manifests {
		return manifests(run(t, helmEnv(t, os.DevNull), testenv.Program(t, "helm"),
			append([]string{"template", "credbroker", platform, "--namespace=credbroker-system", "--include-crds"}, flags...)...))
	}
	alone := render(t, "watchNamespaces: [a]", "--include-crds")
	if diff := cmp.Diff(kubetest.Decode(t, string(alone)), kubetest.Decode(t, string(template()))); diff != "" {
		t.Error(diff)
	}
	if objects := kubetest.Decode(t, string(template("--set=credbroker.enabled=false"))); len(objects) > 0 {
		t.Errorf("turned off, it renders %d objects", len(objects))
	}
}

// An unset variable in a templated values file leaves a null, an empty string, or an empty list or map.
func TestAValueThatWouldWidenByBeingEmptyIsRefused(t *testing.T) {
	cases := map[string]string{
		"watchNamespaces: null":   "watchNamespaces",
		"watchNamespaces: [null]": "watchNamespaces",

		"networkPolicy: {enabled: null}":                            "enabled",
		"networkPolicy: {callers: null}":                            "callers",
		"networkPolicy: {egress: null}":                             "egress",
		"networkPolicy: {egress: [{}]}":                             "egress",
		"networkPolicy: {egress: [{to: [], ports: [{port: 443}]}]}": "egress",
		"networkPolicy: {egress: [{to: null}]}":                     "egress",
		"networkPolicy: {egress: [{ports: []}]}":                    "ports",
		"networkPolicy: {egress: [{ports: [{}]}]}":                  "ports",
		"networkPolicy: {egress: [{ports: [{prot: 443}]}]}":         "prot",

		"networkPolicy: {egress: [{ports: [{protocol: TCP, port: null}]}]}":      "port",
		"networkPolicy: {callers: [{ipBlock: {cidr: 10.0.0.0/8, except: []}}]}":  "except",
		"networkPolicy: {callers: [{namespaceSelector: {}, podSelector: null}]}": "podSelector",
		"keyvault: {grant: {namespaceSelector: null}}":                           "namespaceSelector",
		"broker: {secretNames: null}":                                            "secretNames",
		"broker: {federationServiceAccounts: null}":                              "federationServiceAccounts",
	}
	for _, selector := range []string{
		"{matchLabels: null}", "{matchLabels: {}}", "{matchLabels: {team: null}}", "{matchLabels: {env: prod, team: null}}",
		"{matchExpressions: null}", "{matchExpressions: []}", "{matchExpressions: [{key: team, operator: NotIn, values: ['']}]}",
	} {
		cases["networkPolicy: {callers: [{namespaceSelector: "+selector+"}]}"] = "namespaceSelector"
		cases["keyvault: {grant: {namespaceSelector: "+selector+"}}"] = "namespaceSelector"
	}
	platform := umbrella(t, "")
	for values, name := range cases {
		t.Run(values, func(t *testing.T) {
			t.Parallel()
			testenv.WantMentions(t, "alone: "+tryHelm(t, os.DevNull, "template", chart, "--values="+tempFile(t, values)), name)
			testenv.WantMentions(t, "as a subchart: "+tryHelm(t, os.DevNull, "template", platform, "--values="+tempFile(t, "credbroker:\n  "+values)), name)
		})
	}
}

// Without --reset-then-reuse-values, an upgrade forgets every value that it is not given again.
func TestAnUpgradeLiftsARestrictionOnlyIfItIsNamed(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("forgetful")
	e.install("forgetful", "forgetful", `
watchNamespaces: [forgetful]
broker: {federationServiceAccounts: [aws-workload], secretNames: [aso-credential]}
keyvault: {grant: {namespaceSelector: {matchLabels: {vaults: "true"}}}}
networkPolicy: {callers: [], egress: [{ports: [{port: 443}]}]}`)
	upgrade := func(flags ...string) string {
		return tryHelm(t, e.kubeconfig, append([]string{"upgrade", "forgetful", chart, "--namespace=forgetful"}, flags...)...)
	}
	all := []string{"broker.federationServiceAccounts", "broker.secretNames", "keyvault.grant.namespaceSelector", "networkPolicy.callers", "networkPolicy.egress", "watchNamespaces"}
	lift := func(names []string) string { return "--set=unrestricted={" + strings.Join(names, ",") + "}" }

	testenv.WantMentions(t, upgrade("--set=broker.replicas=3"), all...)
	testenv.WantMentions(t, upgrade(lift(all[:5])), "watchNamespaces")
	testenv.WantMentions(t, upgrade(lift(all[5:]), "--reset-then-reuse-values"), "remove watchNamespaces from unrestricted")
	for _, flags := range [][]string{{"--reset-then-reuse-values", "--set=broker.replicas=3"}, {lift(all)}, {"--set=broker.replicas=4"}} {
		if message := upgrade(flags...); message != "" {
			t.Errorf("%q: %s", flags, message)
		}
	}
}

func TestAnUpgradeGivesTheReconcilerNoWiderGrantOrPolicyByOmission(t *testing.T) {
	t.Parallel()
	for release, c := range map[string]struct{ values, lifted string }{
		"by-flag":     {"{grant: {create: false}, extraArgs: [--default-reconcile-policy=detach-on-delete]}", "keyvault.extraArgs,keyvault.grant.create"},
		"by-variable": {"{env: [{name: CREDBROKER_DEFAULT_RECONCILE_POLICY, value: skip}]}", "keyvault.env"},
		"turned-off":  {"{enabled: false}", "keyvault.enabled"},
	} {
		t.Run(release, func(t *testing.T) {
			t.Parallel()
			e := newEnvironment(t, kubetest.Shared(t))
			e.createRestricted(release)
			e.install(release, release, "keyvault: "+c.values)
			upgrade := func(flag string) string {
				return tryHelm(t, e.kubeconfig, "upgrade", release, chart, "--namespace="+release, flag)
			}
			lift := "unrestricted={" + c.lifted + "}"
			testenv.WantMentions(t, upgrade("--set=broker.replicas=3"), lift)
			for _, flag := range []string{"--reset-then-reuse-values", "--set=" + lift, "--set=broker.replicas=3"} {
				if message := upgrade(flag); message != "" {
					t.Errorf("%s: %s", flag, message)
				}
			}
		})
	}
}

// helm upgrade --reuse-values replaces the chart's defaults with those of the installed chart.
func TestTheReleasedValuesRenderAsTheDefaultsDo(t *testing.T) {
	reused := filepath.Join(t.TempDir(), "credbroker")
	run(t, nil, "cp", "-RL", chart, reused)
	testenv.NoError(t, os.WriteFile(filepath.Join(reused, "values.yaml"), []byte(readFile(t, "testdata/released-values.yaml")), 0o600))
	const changedDefaults = "{templateCRDs: false, broker: {resources: {limits: {memory: 2Gi}}}, keyvault: {clusterName: west}}"
	got := run(t, helmEnv(t, os.DevNull), testenv.Program(t, "helm"),
		"template", "credbroker", reused, "--namespace=credbroker-system", "--values="+tempFile(t, changedDefaults))
	if diff := cmp.Diff(string(render(t, changedDefaults)), got); diff != "" {
		t.Error(diff)
	}
}

func TestOnlyTheCloudsAreReachedThroughTheHTTPProxy(t *testing.T) {
	const proxy, apiServer = "http://proxy.example.test:3128", "10.96.0.1"
	rendered := render(t, fmt.Sprintf("{clusterDomain: west.local, httpProxy: {url: %q, noProxy: [.internal.test]}}", proxy))
	for _, name := range []string{"credbroker", "credbroker-keyvault"} {
		env := map[string]string{}
		for _, variable := range typed[appsv1.Deployment](t, rendered, "Deployment")[name].Spec.Template.Spec.Containers[0].Env {
			env[variable.Name] = strings.ReplaceAll(variable.Value, "$(KUBERNETES_SERVICE_HOST)", apiServer) // as a kubelet does
		}
		// This is the function behind net/http's choice of a proxy.
		proxyFor := (&httpproxy.Config{HTTPProxy: env["HTTP_PROXY"], HTTPSProxy: env["HTTPS_PROXY"], NoProxy: env["NO_PROXY"]}).ProxyFunc()
		for address, proxied := range map[string]bool{
			"https://login.microsoftonline.com":   true,
			"https://management.azure.com":        true,
			"https://sts.us-east-1.amazonaws.com": true,

			"https://" + apiServer + ":443":                          false,
			"https://credbroker-headless.credbroker-system.svc:8443": false,
			"https://collector.monitoring.svc.west.local:4317":       false,
			"https://127.0.0.1:8443":                                 false,
			"https://sts.internal.test":                              false,
			"http://169.254.169.254":                                 false,
		} {
			if got := testenv.Must(proxyFor(testenv.Must(url.Parse(address)))); (got != nil) != proxied || proxied && got.String() != proxy {
				t.Errorf("%s reaches %s through %v", name, address, got)
			}
		}
	}
}

func TestAProxysPasswordStaysInASecret(t *testing.T) {
	message := tryHelm(t, os.DevNull, "template", chart, "--set=httpProxy.url=http://user:hunter2@proxy.example.test")
	if !strings.Contains(message, "httpProxy.secret") || strings.Contains(message, "hunter2") {
		t.Errorf("Helm says: %s", message)
	}
	for name, d := range typed[appsv1.Deployment](t, render(t, "httpProxy: {secret: company}"), "Deployment") {
		testenv.WantMentions(t, name+fmt.Sprint(d.Spec.Template.Spec.Containers[0].Env), "HTTPS_PROXY", "Name:company", "Key:url", "NO_PROXY")
	}
}
