package install_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestWithSecretNamesTheBrokerMayReadNoOtherAndServesALaterTenant(t *testing.T) {
	e := newEnvironment(t, kubetest.Shared(t))
	e.createRestricted("named")
	e.install("named", "named", releaseValues, "broker: {secretNames: [of-group]}")
	r := e.startRelease("named")
	r.serve(e.addTenant("named-later"))

	for request, want := range map[string]string{
		"get secrets/aso-credential --namespace=named-later": "yes", "watch secrets/of-group --all-namespaces": "yes", "list secrets --namespace=named": "yes",
		"get secrets/other --namespace=named-later": "no", "list secrets --namespace=named-later": "no", "watch secrets --all-namespaces": "no",
	} {
		got, _, _ := testenv.Run(t, nil, testenv.Program(t, "kubectl"), append(strings.Fields("auth can-i "+request),
			"--as=system:serviceaccount:named:credbroker-named", "--kubeconfig="+e.kubeconfig, "--cache-dir="+t.TempDir())...)
		if strings.TrimSpace(got) != want {
			t.Errorf("can it %s? %s", request, got)
		}
	}
	_, err := token(t, r.caller, "--azure --namespace=named-later --credential-from=other")
	testenv.NoError(t, testenv.Mentions(fmt.Sprint(err), "CREDENTIAL_INVALID", "--secret-names"))
	r.stop()
}
