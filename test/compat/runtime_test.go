package compat

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	_ "github.com/credbroker/credbroker/reconciler/keyvault" // for its metrics
)

// startBroker returns a ready broker, and the variables that point commands at it.
func startBroker(t *testing.T) (*brokertest.Broker, []string) {
	tenant := brokertest.NewOneTenant(t)
	broker := tenant.StartBroker(t, nil, "--manifests", tenant.Manifests, "--aws-region", "us-east-1")
	broker.AwaitReady(t)
	return broker, tenant.ClientEnv(broker.Address)
}

func get(t *testing.T, url string) *http.Response {
	t.Helper()
	reply, err := http.Get(url)
	testenv.NoError(t, err)
	return reply
}

func TestHTTPRoutesStayCompatible(t *testing.T) {
	broker, env := startBroker(t)
	proxy := testenv.Start(t, env, testenv.Binary(t), "proxy", "--http-listen", "127.0.0.1:0", "--ops-listen", "127.0.0.1:0",
		"--auth-token-file", filepath.Join(t.TempDir(), "token"), "--namespace", brokertest.Namespace, "--azure", "--aws")
	for address, paths := range map[string][]string{
		broker.Ops: {"/healthz", "/readyz", "/metrics"},
		proxy.Await(t, `"ops_address":"([^"]+)"`)[1]:               {"/healthz", "/readyz"},
		proxy.Await(t, `"proxy listening","address":"([^"]+)"`)[1]: {"/aws", "/azure"},
	} {
		for _, path := range paths {
			reply := get(t, "http://"+address+path)
			testenv.NoError(t, reply.Body.Close())
			if reply.StatusCode == http.StatusNotFound {
				t.Errorf("%s of %q is gone", path, paths)
			}
		}
	}
}

func TestMetricsStayCompatible(t *testing.T) {
	// The source also has the names of the metrics that only a flag turns on.
	var features []string
	for _, name := range stringsInSource(t, regexp.MustCompile(`^"(credbroker_\w+)"$`)) {
		features = append(features, name+": metric")
	}

	broker := brokertest.New(t, brokertest.Caller).StartBroker(t, nil,
		append(brokertest.ServiceAccountFlags(t), "--kubeconfig="+kubetest.Kubeconfig(t, kubetest.Shared(t).Config))...)
	broker.AwaitReady(t)
	reply := get(t, "http://"+broker.Ops+"/metrics")
	defer reply.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(reply.Body)
	testenv.NoError(t, err)
	for name, family := range families {
		if !strings.HasPrefix(name, "credbroker_") {
			continue
		}
		features = append(features, name+": "+strings.ToLower(family.GetType().String()))
		for _, label := range family.GetMetric()[0].GetLabel() {
			features = append(features, name+": label "+label.GetName())
		}
	}
	changeFrom(t, "testdata/metrics.txt", append(features, reconcilerLabels()...)).verify(t)
}

// reconcilerLabels reads the registry's descriptions, since running the reconciler needs a cluster.
func reconcilerLabels() (features []string) {
	descriptions := make(chan *prometheus.Desc)
	go func() {
		defer close(descriptions)
		metrics.Registry.(prometheus.Collector).Describe(descriptions)
	}()
	labelled := regexp.MustCompile(`fqName: "(credbroker_\w+)".*variableLabels: \{([\w,]+)\}`)
	for description := range descriptions {
		if match := labelled.FindStringSubmatch(description.String()); match != nil {
			for label := range strings.SplitSeq(match[2], ",") {
				features = append(features, match[1]+": label "+label)
			}
		}
	}
	return features
}

func TestAuditFieldsStayCompatible(t *testing.T) {
	broker, env := startBroker(t)
	var features []string
	for request, command := range map[string]string{
		"azure-token":  "token --azure",
		"azure-config": "config --azure",
		"aws-token":    "token --aws --identity " + brokertest.RoleIdentity,
		"aws-config":   "config --aws --identity " + brokertest.RoleIdentity,
		"refusal":      "token --azure --credential-from absent",
	} {
		testenv.Run(t, env, testenv.Binary(t), append(strings.Fields(command), "--namespace", brokertest.Namespace, "--object", "Test/"+request)...)
		var fields map[string]any
		line := broker.Await(t, `(?m)^\{.*"Test/`+request+`".*\}$`)[0]
		testenv.NoError(t, json.Unmarshal([]byte(line), &fields))
		for name, value := range fields {
			features = append(features, fmt.Sprintf("%s: %s %T", request, name, value))
		}
	}
	changeFrom(t, "testdata/audit.txt", features).verify(t)
}
