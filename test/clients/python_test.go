package clients_test

import (
	"errors"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

func pythonEnv(env []string) []string {
	return append(slices.Clip(env), "PYTHONPATH="+testenv.Path("client", "python", "src"))
}

func TestMotoAcceptsACallSignedThroughThePythonClient(t *testing.T) {
	t.Parallel()
	host, port, err := net.SplitHostPort(testenv.FreeAddress(t))
	testenv.NoError(t, err)
	moto := testenv.Start(t, []string{"INITIAL_NO_AUTH_ACTION_COUNT=5"}, testenv.Program(t, "moto_server"), "-H", host, "-p", port)
	url := moto.Await(t, `Running on (http://[\d.:]+)`)[1]
	env := []string{"AWS_ENDPOINT_URL=" + url, "AWS_ENDPOINT_URL_STS=" + url, "AWS_DEFAULT_REGION=us-east-1"}

	r, address := brokertest.NewOneTenant(t), testenv.FreeAddress(t)
	id, secret, _ := strings.Cut(output(t, env, "python", "testdata/moto_setup.py"), " ")
	r.SetAWSKeys(t, id, secret)
	r.Serve(t, address, env...)

	got := output(t, pythonEnv(append(env, r.ClientEnv(address)...)), "python", "testdata/moto_call.py")
	testenv.WantMentions(t, got, "brokered: deployer", "wrong key: SignatureDoesNotMatch")
}

func TestRotatedSecretsAndRefusalsReachARunningPythonProcess(t *testing.T) {
	t.Parallel()
	b := startBroker(t)
	python := testenv.Start(t, pythonEnv(b.env), testenv.Program(t, "python"), "testdata/long_running.py")
	b.wantAzureToken(t, python.Await(t, `AKIAFIRST\w+ (\S+)\n`)[1], brokertest.ClientID, "https://management.")

	b.SetAWSKeys(t, "AKIASECONDEXAMPLEKEY", "second-secret")
	b.SetAzureClient(t, brokertest.OtherClientID)
	python.Await(t, `AKIASECOND`)
	testenv.Eventually(t, func() error {
		words := strings.Fields(python.Stdout.String())
		if facts, _ := b.Cloud.Entra.Lookup(words[len(words)-1]); facts.ClientID != brokertest.OtherClientID {
			return errors.New("the Azure token is still the old app's")
		}
		return nil
	})

	b.SetGranted(t, false)
	python.Await(t, `refused: CALLER_NOT_GRANTED`)
}
