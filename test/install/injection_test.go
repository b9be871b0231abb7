package install_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestThePolicyAndTheCommandGiveTheSamePod(t *testing.T) {
	e := newEnvironment(t, kubetest.Start(t, "feature-gates=MutatingAdmissionPolicy=true", "runtime-config=admissionregistration.k8s.io/v1beta1=true"))
	e.createRestricted("platform", "restricted")
	ca, _ := fixture.ClientCertificatePEM()
	ca = "A comment\r\n" + strings.ReplaceAll(ca+ca, "\n", "\r\n")
	e.install("credbroker", "platform", fmt.Sprintf(`{enrollment: {enabled: true, audience: "a:b"}, injection: {enabled: true, ca: %q}}`, ca))

	admit := func(namespace, manifest string) (*corev1.Pod, error) {
		var pod corev1.Pod
		testenv.NoError(t, yaml.UnmarshalStrict([]byte(manifest), &pod))
		pod.Namespace, pod.Spec.ServiceAccountName = namespace, "default" // This API server does not fill it in.
		return &pod, e.Client.Create(t.Context(), &pod, kube.DryRunAll)
	}
	command := func(manifest string) (stdout, stderr string) {
		stdout, stderr, _ = testenv.Run(t, nil, testenv.Binary(t), "inject", "--filename="+tempFile(t, manifest), "--ca="+tempFile(t, ca),
			"--image=credbroker:0.0.0-dev", "--service=credbroker.platform", "--enroll-audience=a:b")
		return stdout, stderr
	}
	pod := func(metadata, spec, container string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {name: app, %s}, spec: {%s containers: [{name: app, image: app, %s}]}}", metadata, spec, container)
	}
	const (
		azure = "labels: {credbroker.dev/inject: azure}"
		both  = "labels: {credbroker.dev/inject: both}, annotations: {credbroker.dev/aws-identity: AWSClusterRoleIdentity/prod}"
	)
	testenv.Eventually(t, func() error {
		_, refusal := admit("default", pod("labels: {credbroker.dev/inject: x}", "", ""))
		if admitted, err := admit("default", pod(azure, "", "")); err != nil || refusal == nil || len(admitted.Spec.InitContainers) == 0 {
			return errors.Join(errors.New("the policies are not in force"), err)
		}
		return nil
	})

	for name, test := range map[string]struct{ manifest, wantEnv, wantSidecar string }{
		"Azure": {pod(azure, "", ""), "NO_PROXY=127.0.0.1,localhost no_proxy=127.0.0.1,localhost IDENTITY_ENDPOINT=http://127.0.0.1:18181/azure IDENTITY_HEADER=", "--azure]"},
		"AWS": {
			pod(strings.Replace(both, "both", "aws", 1), "", ""),
			"localhost AWS_CONTAINER_CREDENTIALS_FULL_URI=http://127.0.0.1:18181/aws AWS_CONTAINER_AUTHORIZATION_TOKEN= AWS_EC2_METADATA_DISABLED=true", "pod-uid --aws --identity=$(AWS_IDENTITY)]",
		},
		"text that looks like code": {
			pod(azure+`, annotations: {serviceoperator.azure.com/credential-from: "$(HOME)\" --aws\n{{ x }}"}`, "", `env: [{name: NO_PROXY, value: "\"a\", b: <c>"}]`),
			`NO_PROXY="a", b: <c>,127.0.0.1,localhost no_proxy=$(NO_PROXY),127.0.0.1,localhost`, "--azure --credential-from=$(CREDENTIAL_FROM)]",
		},
		"its own variables": {
			pod(both, "initContainers: [{name: first, image: app}], volumes: [{name: v, emptyDir: {}}],", "env: [{name: IDENTITY_ENDPOINT, value: mine}, {name: NO_PROXY}, {name: no_proxy, valueFrom: {configMapKeyRef: {name: a, key: b}}}]"),
			"IDENTITY_ENDPOINT=mine NO_PROXY=127.0.0.1,localhost no_proxy= IDENTITY_HEADER= AWS", "--azure --aws",
		},
		"variables from a ConfigMap": {pod(azure, "", "envFrom: [{configMapRef: {name: a}}]"), "NO_PROXY=$(NO_PROXY),$(no_proxy),127.0.0.1,localhost", ""},
		"no HTTP proxy for any host": {pod(azure, "", `env: [{name: NO_PROXY, value: "*"}]`), "NO_PROXY=* IDENTITY_ENDPOINT", ""},
		"as root":                    {pod(azure, "securityContext: {runAsUser: 0},", ""), "", "65532"},
	} {
		t.Run(name, func(t *testing.T) {
			byPolicy, err := admit("default", test.manifest)
			testenv.NoError(t, err)
			printed, stderr := command(test.manifest)
			if !strings.Contains(printed, "credbroker-proxy") {
				t.Fatalf("the command printed %q and %q", printed, stderr)
			}
			byCommand, err := admit("default", printed) // The policy leaves this one alone.
			testenv.NoError(t, err)
			if diff := cmp.Diff(byPolicy.Spec, byCommand.Spec) + cmp.Diff(byPolicy.Annotations, byCommand.Annotations); diff != "" {
				t.Errorf("- policy, + command:\n%s", diff)
			}
			var env []string
			for _, v := range byPolicy.Spec.Containers[0].Env {
				env = append(env, v.Name+"="+v.Value)
			}
			testenv.WantMentions(t, strings.Join(env, " "), test.wantEnv)
			sidecar := byPolicy.Spec.InitContainers[0]
			testenv.WantMentions(t, fmt.Sprint(sidecar.Args, sidecar.SecurityContext.String()), test.wantSidecar)
		})
	}

	for manifest, want := range map[string]string{
		pod("labels: {credbroker.dev/inject: Azure}", "", ""):                             "azure, aws or both",
		pod("labels: {credbroker.dev/inject: 'true'}", "", ""):                            "azure, aws or both",
		pod("labels: {credbroker.dev/injct: azure}", "", ""):                              "spelt exactly so",
		pod("labels: {credbroker.io/inject: azure}", "", ""):                              "spelt exactly so",
		pod("annotations: {credbroker.dev/inject: azure}", "", ""):                        "must have the label",
		pod("labels: {credbroker.dev/inject: aws}", "", ""):                               "KIND/NAME",
		pod(strings.Replace(both, "AWSClusterRoleIdentity/", "", 1), "", ""):              "KIND/NAME",
		pod(strings.Replace(both, "aws-identity", "aws-identiy", 1), "", ""):              "KIND/NAME",
		pod(azure+", annotations: {credbroker.dev/credentials-from: a}", "", ""):          "serviceoperator.azure.com/credential-from",
		pod(azure+", annotations: {serviceoperator.azure.com/credential-frm: a}", "", ""): "serviceoperator.azure.com/credential-from",
		pod("labels: {credbroker.dev/inject: azure, a.io/credential-from: a}", "", ""):    "serviceoperator.azure.com/credential-from",
		pod(strings.Replace(both, "both", "azure", 1), "", ""):                            "must be aws or both",
		pod(azure, "hostNetwork: true,", ""):                                              "hostNetwork",
	} {
		_, err := admit("default", manifest)
		testenv.WantMentions(t, fmt.Sprint(err), want)
		printed, stderr := command(manifest)
		testenv.WantMentions(t, stderr, want)
		if printed != "" {
			t.Errorf("the command printed %s", printed)
		}
	}

	other, err := admit("default", pod("labels: {credbroker.dev/client: 'true'}, annotations: {sidecar.istio.io/inject: 'true'}", "hostNetwork: true,", ""))
	if err != nil || len(other.Spec.InitContainers) > 0 {
		t.Errorf("a pod with no such label: %v, %v", other.Spec.InitContainers, err)
	}
	_, err = admit("restricted", pod(both, "", `securityContext: {runAsNonRoot: true, allowPrivilegeEscalation: false,
  capabilities: {drop: [ALL]}, seccompProfile: {type: RuntimeDefault}}`))
	testenv.NoError(t, err)
}

func TestTheChartRefusesInjectionThatCannotWork(t *testing.T) {
	certificate, key := fixture.ClientCertificatePEM()
	const values = "{enrollment: {enabled: %t}, injection: {enabled: true, ca: %q}}"
	const hasAPI = "admissionregistration.k8s.io/v1/MutatingAdmissionPolicy"
	for _, test := range []struct{ values, api, want string }{
		{fmt.Sprintf(values, true, ""), hasAPI, "--set-file injection.ca"},
		{fmt.Sprintf(values, true, certificate+key), hasAPI, "and no key"},
		{fmt.Sprintf(values, false, certificate), hasAPI, "needs enrollment.enabled"},
		{fmt.Sprintf(values, true, certificate), "v1", "credbroker inject"},
	} {
		_, stderr, _ := testenv.Run(t, helmEnv(t, os.DevNull), testenv.Program(t, "helm"),
			"template", chart, "--values="+tempFile(t, test.values), "--api-versions="+test.api)
		testenv.WantMentions(t, stderr, test.want)
	}
}
