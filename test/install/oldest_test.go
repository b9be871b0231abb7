package install_test

import (
	"os"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestOnTheOldestKubernetesTheChartInstallsAndServes(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t, kubetest.StartOldest(t))
	version := testenv.Must(e.Clientset.ServerVersion())
	testenv.WantMentions(t, readFile(t, chart+"/Chart.yaml"), `kubeVersion: ">=`+version.Major+"."+version.Minor+`.0-0"`)

	e.createRestricted("oldest", "oldest-tenant", "credbroker-system", "team-a", "2024", "aso-system", "capa-system")
	e.removeCRDs()
	notes := e.install("oldest", "oldest", releaseValues, "{watchNamespaces: [oldest-tenant], enrollment: {enabled: true}}")
	testenv.WantMentions(t, notes, "Kubernetes 1.30")
	testenv.NoError(t, e.kubectlApply(generatedCRDs(t)))
	testenv.NoError(t, e.kubectlApply(render(t, everyOption(t), "--kube-version="+version.Major+"."+version.Minor), "--dry-run=server"))

	n := e.addTenant("oldest-tenant")
	r := e.startRelease("oldest")
	r.serve(n)
	r.stop()
}

func TestAnOlderKubernetesIsRefused(t *testing.T) {
	testenv.WantMentions(t, tryHelm(t, os.DevNull, "template", chart, "--kube-version=1.28.9"), ">=1.29")
	render(t, "", "--kube-version=v1.29.0-eks-5e0fdde")
}
