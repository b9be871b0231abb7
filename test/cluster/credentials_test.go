package cluster_test

import (
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/fixture"
)

const writeEvents = `
- {apiGroups: [""], resources: [events], verbs: [create]}`

// status runs credbroker status against the replicas.
func (e *environment) status(replicas []*broker, flags ...string) (output string, exitCode int) {
	e.t.Helper()
	for _, b := range replicas {
		flags = append(flags, "--replicas="+b.Address)
	}
	stdout, stderr, exitCode := testenv.Run(e.t, e.ClientEnv(replicas[0].Address), testenv.Binary(e.t), append([]string{"status", "--timeout=1m"}, flags...)...)
	return stdout + stderr, exitCode
}

// problems returns the state of each credential that status --problems lists.
func (e *environment) problems(replicas []*broker) map[string]string {
	e.t.Helper()
	var report struct {
		Credentials []struct{ Source, State string }
	}
	output, exitCode := e.status(replicas, "--problems", "--output=json")
	if err := json.Unmarshal([]byte(output), &report); err != nil || (exitCode == 1) != (len(report.Credentials) > 0) {
		e.t.Fatalf("status exited with %d: %s", exitCode, output)
	}
	states := map[string]string{}
	for _, c := range report.Credentials {
		states[c.Source] = strings.TrimPrefix(c.State, "CREDENTIAL_STATE_")
	}
	return states
}

func (e *environment) events() []corev1.Event {
	list, err := e.Clientset.CoreV1().Events("").List(e.t.Context(), metav1.ListOptions{FieldSelector: "source=credbroker"})
	testenv.NoError(e.t, err)
	return list.Items
}

// awaitEvents waits until exactly these objects have an Event of this type, with these reasons.
func (e *environment) awaitEvents(eventType string, want map[string]string) {
	e.t.Helper()
	testenv.Eventually(e.t, func() error {
		got := map[string]string{}
		for _, event := range e.events() {
			o := event.InvolvedObject
			if event.Type == eventType {
				got[strings.Replace(o.Kind+"/"+o.Namespace+"/"+o.Name, "//", "/", 1)] = event.Reason
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			return fmt.Errorf("the Events differ (-want +got):\n%s", diff)
		}
		return nil
	})
}

func TestOneCommandListsExactlyTheProblemsOf200TenantsAndEachOwnerIsTold(t *testing.T) {
	t.Parallel()
	const tenants = 200
	e := newBareEnvironment(t, ownCluster(t))
	e.allow("", readClusterKinds+serveTenants+writeEvents)
	secretIn := func(namespace string) string { return "name: aso-credential, namespace: " + namespace }
	withCertificate := func(app cloudsim.App, life time.Duration) string {
		file := fixture.CertificateUntil(time.Now().Add(life))
		block, _ := pem.Decode(file)
		app.Secrets, app.Certificates = nil, []*x509.Certificate{testenv.Must(x509.ParseCertificate(block.Bytes))}
		e.Cloud.Entra.SetApp(app)
		return strings.Replace(azureSecret(secretIn("t3"), app), "stringData:", "data: {AZURE_CLIENT_CERTIFICATE: "+base64.StdEncoding.EncodeToString(file)+"}, stringData:", 1)
	}

	// Each tenant has an Azure credential, and every tenth a role. t0 to t3 have one fault each.
	manifests := []string{grant("namespaces: {all: true}, azure: {}, aws: {}, allowStatus: true"), controllerIdentity}
	var apps []cloudsim.App
	var targets []*brokerv1.Target
	for i := range tenants {
		name, app := fmt.Sprint("t", i), e.newApp()
		secret := azureSecret(secretIn(name), app)
		switch i {
		case 1:
			secret = strings.Replace(secret, app.Secrets[0], "PLANTED-wrong", 1)
		case 2:
			app = e.newApp(e.trusting(name, "aso-workload"))
			secret = azureSecret(secretIn(name), app)
		case 3:
			secret = withCertificate(app, 48*time.Hour)
		}
		manifests, apps, targets = append(manifests, core("Namespace", "name: "+name), secret), append(apps, app), append(targets, azure(name, nil))
		if i%10 == 0 {
			manifests = append(manifests, role(name, e.newRole("222222222222", name, brokerRole), "allowedNamespaces: {list: ["+name+"]}"))
			targets = append(targets, aws(name, "AWSClusterRoleIdentity/"+name))
		}
	}
	e.newRole("222222222222", "t0", "arn:aws:iam::999999999999:root")
	e.Apply(t, e.expand(manifests...))

	// Each target is asked of one replica, so neither knows every problem.
	replicas := []*broker{e.serve("--write-events"), e.serve("--write-events")}
	askAll := func() (failures int) {
		for i, target := range targets {
			if _, err := replicas[i%2].token(target); err != nil {
				failures++
			}
		}
		return failures
	}
	askAll()
	const refusedRole, wrongSecret, noAccount, expiring = "AWSClusterRoleIdentity/t0", "Secret/t1/aso-credential", "Secret/t2/aso-credential", "Secret/t3/aso-credential"
	want := map[string]string{refusedRole: "REFUSED", wrongSecret: "REFUSED", noAccount: "INVALID", expiring: "OK"}
	if diff := cmp.Diff(want, e.problems(replicas)); diff != "" {
		t.Errorf("problems (-want +got):\n%s", diff)
	}
	if alone := e.problems(replicas[:1]); len(alone) == len(want) {
		t.Errorf("one replica alone knows %v, so merging was not tested", alone)
	}
	text, _ := e.status(replicas)
	t.Log(text)
	testenv.WantMentions(t, text, "2 of 2 answered", "220 in all", "AADSTS7000215", "AccessDenied", "ServiceAccount/t2/aso-workload", "EXPIRING "+expiring, caller)
	probe, exitCode := e.status(replicas, "--probe", "--namespace=t1", "--azure")
	if strings.Count(probe, "CLOUD_REFUSED") != 2 || exitCode != 1 {
		t.Errorf("the probe exited with %d: %s", exitCode, probe)
	}
	replicas[0].AwaitPage(t, "/metrics", http.StatusOK, `credbroker_credentials{state="refused"} 1`)

	e.awaitEvents(corev1.EventTypeWarning, map[string]string{
		refusedRole: "CloudRefused", wrongSecret: "CloudRefused", noAccount: "CredentialInvalid", expiring: "CertificateExpiring",
	})
	described, _, _ := e.kubectl("describe", "awsclusterroleidentity", "t0")
	testenv.WantMentions(t, described, "CloudRefused", "trust policy")
	for _, planted := range []string{"PLANTED", "eyJ", "secret-", "broker-key", "broker-session", "PRIVATE KEY"} {
		if all := fmt.Sprint(text, probe, e.events()); strings.Contains(all, planted) {
			t.Errorf("%q is in the status or an Event: %s", planted, all)
		}
	}

	e.newRole("222222222222", "t0", brokerRole)
	e.Apply(t, e.expand(azureSecret(secretIn("t1"), apps[1]), core("ServiceAccount", "name: aso-workload, namespace: t2"), withCertificate(apps[3], 90*24*time.Hour)))
	testenv.Eventually(t, func() error {
		if failures := askAll(); failures > 0 {
			return fmt.Errorf("%d targets still fail", failures)
		}
		return nil
	})
	const recovered = "CredentialRecovered"
	e.awaitEvents(corev1.EventTypeNormal, map[string]string{refusedRole: recovered, wrongSecret: recovered, noAccount: recovered, expiring: recovered})
	// The probe was the last that one replica heard of t1, and the other has got a token since.
	if left := e.problems(replicas); len(left) > 0 {
		t.Errorf("after the corrections there are still %v", left)
	}
}

func TestStatusNamesAReplicaThatDoesNotAnswer(t *testing.T) {
	t.Parallel()
	e := newBareEnvironment(t, sharedCluster(t))
	e.apply(grant("namespaces: {list: [$A]}, azure: {}, allowStatus: true"), azureSecret(secretOfA, e.newApp()))
	replicas := []*broker{e.serve(), e.serve()}
	if output, exitCode := e.status(replicas, "--namespace="+e.b); exitCode != 1 || strings.Count(output, "CALLER_NOT_GRANTED") != 1 {
		t.Errorf("for a namespace outside the grant, status exited with %d: %s", exitCode, output)
	}
	replicas[1].Signal(syscall.SIGTERM)
	replicas[1].Wait(t)

	output, exitCode := e.status(replicas, "--namespace="+e.a)
	testenv.WantMentions(t, output, "1 of 2 answered", "NO ANSWER from "+replicas[1].Address, "nothing is listening there", e.expand("unused Secret/$A/aso-credential"))
	if exitCode != 1 {
		t.Errorf("status exited with %d", exitCode)
	}
}

func TestAWatchedNamespaceThatCannotBeReadIsNamedAndHidesNoOther(t *testing.T) {
	t.Parallel()
	e := newBareEnvironment(t, sharedCluster(t))
	e.allow("", readClusterKinds)
	e.allow(e.system, readSecrets)
	e.allow(e.a, serveTenants)
	e.apply(grant("namespaces: {all: true}, azure: {}, allowStatus: true"), azureSecret(secretOfA, e.newApp()))
	output, _ := e.status([]*broker{e.serve(e.expand("--watch-namespaces=$A,$B"))})
	testenv.WantMentions(t, output, "2 in all", e.expand("FAILING Namespace/$B"), e.expand("Secret/$A/aso-credential"))
}

func TestAnEventInANamespaceThatIsBeingDeletedIsDropped(t *testing.T) {
	t.Parallel()
	e := newBareEnvironment(t, ownCluster(t))
	e.allow("", readClusterKinds+serveTenants+writeEvents)
	e.apply(grant(""), fixture.AzureIDs(e.a, "typo", "app", "AZURE_CLIENT_SECERT: x"), fixture.AzureIDs(e.b, "typo", "app", "AZURE_CLIENT_SECERT: x"))
	// No controller runs here to finish the deletion.
	testenv.NoError(t, e.Clientset.CoreV1().Namespaces().Delete(t.Context(), e.a, metav1.DeleteOptions{}))
	b := e.serve("--write-events")
	e.awaitEvents(corev1.EventTypeWarning, map[string]string{"Secret/" + e.b + "/typo": "CredentialInvalid"}) // which comes second
	if strings.Contains(b.Stderr.String(), "cannot write an Event") {
		t.Error("the Event will be tried again")
	}
}
