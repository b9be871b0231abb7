package e2e_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/test/internal/manual"
)

// These run the pods of deploy/examples, which are for the tenant team-a, and of the guides.

func (e *environment) testBrokerSidecar(n tenant) {
	e.step("the broker as a sidecar")
	e.restrict("platform")
	e.applyExample("sidecar-broker.yaml")
	controller := &e.awaitPods("platform", "app=controller", 1)[0]
	e.expectOwners(e.awaitWorkload(controller, "client team-a"), n.clientID, n.roleARN)
	_, err := e.tryWorkload(controller, "cat /var/run/secrets/kubernetes.io/serviceaccount/token")
	testenv.WantMentions(e.t, fmt.Sprint(err), "no such file")
}

func (e *environment) testLabel(n tenant) {
	e.step("with the label, unmodified SDKs get tokens for both clouds")
	e.applyExample("sidecar-proxy.yaml")
	app := &e.awaitPods("team-a", "app=app", 1)[0]
	e.expectOwners(e.awaitWorkload(app, "azure"), n.clientID)
	e.expectOwners(e.awaitWorkload(app, "aws"), n.roleARN)

	e.step("a Job with the label finishes, and one with a mistake is told why")
	for name, given := range map[string]struct{ label, identity string }{
		"right": {"aws", "aws-workload"}, "wrong-label": {"amazon", "aws-workload"}, "wrong-identity": {"aws", "aws-worklod"},
	} {
		pod := workloadPod("", "", "aws")
		pod.Labels = map[string]string{"credbroker.dev/inject": given.label}
		pod.Annotations = map[string]string{"credbroker.dev/aws-identity": "AWSServiceAccountIdentity/" + given.identity}
		job := &batchv1.Job{
			ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: name},
			Spec:       batchv1.JobSpec{BackoffLimit: new(int32(0)), Template: corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec}},
		}
		testenv.NoError(e.t, e.Client.Create(e.ctx, job))
	}
	e.shell("kubectl --namespace team-a wait job/right --for condition=Complete --timeout 5m")
	e.expectOwners(e.shell("kubectl --namespace team-a logs job/right --container workload"), n.roleARN)
	e.await(func() error {
		told, err := e.tryShell(`kubectl --namespace team-a get events --field-selector reason=FailedCreate
kubectl --namespace team-a logs job/wrong-identity --container workload`)
		return errors.Join(err, testenv.Mentions(told, "azure, aws or both", "credbroker: CREDENTIAL_NOT_FOUND", "aws-worklod"))
	})
	e.shell("kubectl --namespace team-a delete jobs --all")
}

func (e *environment) testInjectCommand(n tenant) {
	e.step("with no policy, credbroker inject adds the proxy")
	e.t.Cleanup(func() { e.shell("kubectl delete callergrant team-a-app --ignore-not-found") })
	e.shell(`sed 's/your-app/` + workloadImage + `/' deploy/examples/sidecar-proxy.yaml |
  credbroker inject --filename - --image credbroker:0.0.0-dev --ca ca.crt | kubectl apply --filename -`)
	app := &e.awaitPods("team-a", "app=app", 1)[0]
	e.expectOwners(e.awaitWorkload(app, "azure"), n.clientID)
	e.expectOwners(e.awaitWorkload(app, "aws"), n.roleARN)
}

func (e *environment) testEnrollSidecar(n tenant) {
	e.step("a sidecar enrolls, and a client gets tokens for both clouds with its files")
	e.applyExample("sidecar-enroll.yaml")
	worker := &e.awaitPods("team-a", "app=worker", 1)[0]
	e.expectOwners(e.awaitWorkload(worker, "client team-a"), n.clientID, n.roleARN)
}

func (e *environment) testOnCallPod() {
	e.step("the on-call pod gets the status from both replicas, and no token")
	e.reserve("credbroker-on-call")
	e.t.Cleanup(func() { e.shell("kubectl delete callergrant credbroker-on-call --ignore-not-found") })
	e.paste(addOnCallPod)
	e.awaitPods("credbroker-on-call", "app=on-call", 1)
	e.await(func() error {
		status, err := e.tryPaste(askForStatus)
		return errors.Join(err, testenv.Mentions(status, "2 of 2 answered", "Secret/team-a/aso-credential"))
	})
	_, err := e.tryShell("kubectl --namespace credbroker-on-call exec deployment/on-call -- credbroker token --namespace team-a --azure")
	testenv.WantMentions(e.t, fmt.Sprint(err), "CALLER_NOT_GRANTED")
}

func (e *environment) testSTSEndpoint(n tenant) {
	e.step("a pod with no sidecar uses the STS endpoint")
	roleARN := e.addRoleIdentity("reports", n.namespace)
	e.applyExample("sts-pod.yaml")
	pod := &e.awaitPods("team-a", "app=reports", 1)[0]
	e.expectOwners(e.awaitWorkload(pod, "aws"), roleARN)
}

func entraGuidesPod(t testing.TB, clientID string) corev1.PodSpec {
	var pod corev1.Pod
	manifest := strings.Replace(manual.Manifest(t, entraPod.page, entraPod.part), "$AZURE_CLIENT_ID", clientID, 1)
	testenv.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
	return pod.Spec
}

// This test needs no cluster.
func TestTheEntraGuidesPodHasItsTenantsClientID(t *testing.T) {
	testenv.WantMentions(t, fmt.Sprint(entraGuidesPod(t, "own-id").Containers[0].Env), "AZURE_CLIENT_ID own-id")
}

func (e *environment) testEntraEndpoint(n tenant) {
	e.step("a pod with no sidecar uses the Entra endpoint")
	e.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: app}}", n.namespace)
	guide := entraGuidesPod(e.t, n.clientID)
	pod := workloadPod(n.namespace, "entra")
	pod.Spec.ServiceAccountName, pod.Spec.Volumes = "app", guide.Volumes
	pod.Spec.Containers[0].Env, pod.Spec.Containers[0].VolumeMounts = guide.Containers[0].Env, guide.Containers[0].VolumeMounts
	e.createPod(pod)

	e.await(func() error {
		_, err := e.tryWorkload(pod, "entra")
		return testenv.Mentions(fmt.Sprint(err), "credbroker: CALLER_NOT_GRANTED")
	})
	e.applyUntilTheEnd("%s", manual.Manifest(e.t, entraGrant.page, entraGrant.part))
	e.expectOwners(e.awaitWorkload(pod, "entra"), n.clientID)
}

func (e *environment) testLabelWithoutAGrant() {
	e.step("a refusal reaches the SDK, and leaves its pod ready")
	app := &e.pods("team-a", "app=app")[0]
	e.shell(`kubectl patch callergrant team-a-app --type merge --patch '{"spec": {"namespaces": {"list": ["team-b"]}}}'`)
	e.await(func() error {
		_, err := e.tryWorkload(app, "azure")
		return testenv.Mentions(fmt.Sprint(err), "CALLER_NOT_GRANTED")
	})
	if pod := e.pods("team-a", "app=app")[0]; !podIsReady(pod) || pod.Spec.InitContainers[0].ReadinessProbe != nil {
		e.t.Errorf("the refusal makes the pod unready: %v", pod.Status.Conditions)
	}
	e.shell("kubectl --namespace team-a delete deployment app")
}
