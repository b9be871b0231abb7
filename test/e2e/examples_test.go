package e2e_test

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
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

func (e *environment) testProxySidecar(n tenant) {
	e.step("the proxy enrolls, and unmodified SDKs get tokens for both clouds")
	e.shell("kubectl --namespace team-a create secret generic app-proxy --from-literal=token=0123456789abcdef0123456789abcdef")
	e.applyExample("sidecar-proxy.yaml")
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

func (e *environment) testEntraEndpoint(n tenant) {
	e.step("a pod with no sidecar uses the Entra endpoint")
	e.apply("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %s, name: app}}", n.namespace)
	lines := strings.Replace(manual.Block(e.t, entraPodLines.page, entraPodLines.part), "00000000-0000-0000-0000-00000000000a", n.clientID, 1)
	var guide corev1.PodSpec
	testenv.NoError(e.t, yaml.UnmarshalStrict([]byte("  containers:\n  - name: app\n"+lines), &guide))
	pod := workloadPod(n.namespace, "entra")
	pod.Spec.ServiceAccountName, pod.Spec.Volumes = "app", guide.Volumes
	pod.Spec.Containers[0].Env, pod.Spec.Containers[0].VolumeMounts = guide.Containers[0].Env, guide.Containers[0].VolumeMounts
	e.createPod(pod)

	e.await(func() error {
		_, err := e.tryWorkload(pod, "entra")
		return testenv.Mentions(fmt.Sprint(err), "credbroker: CALLER_NOT_GRANTED")
	})
	e.applyUntilTheEnd("%s", manual.Block(e.t, entraGrant.page, entraGrant.part))
	e.expectOwners(e.awaitWorkload(pod, "entra"), n.clientID)
}

func (e *environment) testProxyWithoutAGrant() {
	e.step("the proxy's pod does not become ready without a grant")
	// The caller may still enroll, so only a probe that asks for its tokens can notice.
	e.shell(`kubectl patch callergrant team-a-app --type merge --patch '{"spec": {"namespaces": {"list": ["team-b"]}}}'
kubectl --namespace team-a delete pods --selector app=app --now`)
	e.await(func() error {
		pods := e.pods("team-a", "app=app")
		if len(pods) != 1 {
			return fmt.Errorf("%d pods, want a new one", len(pods))
		}
		pod := pods[0]
		if podIsReady(pod) {
			return errors.New("the pod is ready, and its program would be refused")
		}
		reply, _ := e.Clientset.CoreV1().Pods("team-a").ProxyGet("http", pod.Name, "9080", "readyz", nil).DoRaw(e.ctx) // A 503 is an error.
		// Any new pod is not ready at first. This Event shows that a probe is the cause.
		events, err := e.tryShell("kubectl --namespace team-a get events --field-selector reason=Unhealthy,involvedObject.name=" + pod.Name)
		return errors.Join(err, testenv.Mentions(events, "statuscode: 503"), testenv.Mentions(string(reply), "CALLER_NOT_GRANTED"))
	})
	e.shell(`kubectl patch callergrant team-a-app --type merge --patch '{"spec": {"namespaces": {"list": ["team-a"]}}}'`)
	e.awaitPods("team-a", "app=app", 1)
}
