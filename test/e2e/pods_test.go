package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const (
	workloadImage = "workload:e2e"

	brokerPods     = "app.kubernetes.io/component=broker"
	reconcilerPods = "app.kubernetes.io/component=keyvault"
)

// workloadPod returns a pod that runs the program in workload/, and passes the restricted Pod Security level.
func workloadPod(namespace, name string, args ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{"app": name}},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, // A restart would lose its state unnoticed.
			Containers: []corev1.Container{{
				Name: "workload", Image: workloadImage, Args: args,
				SecurityContext: &corev1.SecurityContext{
					RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false),
					Capabilities:   &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
					SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
				},
			}},
		},
	}
}

// createPod tries until the namespace has its default ServiceAccount.
func (e *environment) createPod(pod *corev1.Pod) {
	e.t.Helper()
	e.await(func() error { return e.Client.Create(e.ctx, pod) })
}

func (e *environment) pods(namespace, selector string) []corev1.Pod {
	e.t.Helper()
	list, err := e.Clientset.CoreV1().Pods(namespace).List(e.ctx, metav1.ListOptions{LabelSelector: selector})
	testenv.NoError(e.t, err)
	return list.Items
}

func podIsReady(pod corev1.Pod) bool {
	return pod.DeletionTimestamp == nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// awaitPods waits until exactly count pods match a selector, and all of them are ready.
func (e *environment) awaitPods(namespace, selector string, count int) (pods []corev1.Pod) {
	e.t.Helper()
	e.await(func() error {
		pods = e.pods(namespace, selector)
		if len(pods) != count || slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return !podIsReady(pod) }) {
			return fmt.Errorf("%d pods match %s, want %d that are all ready", len(pods), selector, count)
		}
		return nil
	})
	return pods
}

// awaitReplaced waits until these pods of a Deployment are gone, and as many new ones are ready.
func (e *environment) awaitReplaced(old []corev1.Pod, selector string) {
	e.t.Helper()
	for _, pod := range old {
		e.awaitGone(&pod)
	}
	e.awaitPods(old[0].Namespace, selector, len(old))
}

// awaitRelease waits for the pods of the release that the manual names.
func (e *environment) awaitRelease() {
	e.t.Helper()
	e.awaitPods(system, brokerPods, 2)
	e.awaitPods(system, reconcilerPods, 1)
}

// restartRelease replaces that release's pods at once. After an upgrade, this saves the minutes of a rollout.
func (e *environment) restartRelease() {
	e.t.Helper()
	e.shell("kubectl --namespace " + system + " delete replicasets,pods --all --now")
	e.awaitRelease()
}

func (e *environment) logs(pod *corev1.Pod, options corev1.PodLogOptions) (string, error) {
	logs, err := e.Clientset.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &options).DoRaw(e.ctx)
	return string(logs), err
}

// expectNoRefusalByRBAC checks that the chart gave that release's pods every right that they used.
func (e *environment) expectNoRefusalByRBAC() {
	e.t.Helper()
	for _, pod := range e.pods(system, "") {
		logs, err := e.logs(&pod, corev1.PodLogOptions{})
		testenv.NoError(e.t, err)
		for line := range strings.Lines(logs) {
			if strings.Contains(strings.ToLower(line), "forbidden") {
				e.t.Errorf("%s lacks a right: %s", pod.Name, line)
			}
		}
	}
}

// tryWorkload runs a command of workload/ in a pod's first container.
func (e *environment) tryWorkload(pod *corev1.Pod, command string) (string, error) {
	return e.tryShell(fmt.Sprintf("kubectl --namespace %s exec %s --container %s -- workload %s", pod.Namespace, pod.Name, pod.Spec.Containers[0].Name, command))
}

// awaitWorkload repeats tryWorkload until the command succeeds.
func (e *environment) awaitWorkload(pod *corev1.Pod, command string) (stdout string) {
	e.t.Helper()
	e.await(func() (err error) {
		stdout, err = e.tryWorkload(pod, command)
		return err
	})
	return stdout
}

// applyExample applies a file of deploy/examples, with the workload's image for the user's own program.
// A broker in it gets the simulated clouds.
func (e *environment) applyExample(file string) {
	e.t.Helper()
	text, err := os.ReadFile(testenv.Path("deploy", "examples", file))
	testenv.NoError(e.t, err)
	for _, object := range kubetest.Decode(e.t, string(text)) {
		var manifest any = object
		if object.GetKind() == "Deployment" {
			var deployment appsv1.Deployment
			testenv.NoError(e.t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
			pod := &deployment.Spec.Template.Spec
			pod.Containers[0].Image = workloadImage
			pod.Containers[0].ImagePullPolicy = corev1.PullNever
			if noMetadata := (corev1.EnvVar{Name: "AWS_EC2_METADATA_DISABLED", Value: "true"}); !slices.Contains(pod.Containers[0].Env, noMetadata) {
				pod.Containers[0].Env = append(pod.Containers[0].Env, noMetadata)
			}
			if len(pod.InitContainers) > 0 && pod.InitContainers[0].Args[0] == "serve" {
				e.useSimulatedClouds(deployment.Namespace, pod, &pod.InitContainers[0])
			}
			manifest = deployment
		}
		e.applyUntilTheEnd("%s", testenv.Must(json.Marshal(manifest)))
	}
}

func (e *environment) useSimulatedClouds(namespace string, pod *corev1.PodSpec, broker *corev1.Container) {
	e.apply("{apiVersion: v1, kind: Secret, metadata: {namespace: %s, name: clouds}, stringData: {ca.crt: %q}}", namespace, e.cloudsCA)
	mountSecret(pod, broker, "clouds", "/clouds")
	broker.Args = append(broker.Args, "--azure-authority-host="+cloudsURL, "--azure-arm-endpoint="+cloudsURL, "--azure-arm-audience="+armAudience)
	broker.Env = append(broker.Env,
		corev1.EnvVar{Name: "SSL_CERT_FILE", Value: "/clouds/ca.crt"}, corev1.EnvVar{Name: "AWS_ENDPOINT_URL_STS", Value: cloudsURL})
}

func mountSecret(pod *corev1.PodSpec, container *corev1.Container, name, path string) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: name}}})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
}

func (e *environment) awaitSecret(namespace, name string) *corev1.Secret {
	e.t.Helper()
	var secret corev1.Secret
	e.await(func() error { return e.Client.Get(e.ctx, client.ObjectKey{Namespace: namespace, Name: name}, &secret) })
	return &secret
}
