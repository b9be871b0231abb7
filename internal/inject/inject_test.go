package inject_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/inject"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/fixture"
)

// test/install compares the pods with those of the chart's policy, and has the refusals that both share.

var certificate, key = fixture.ClientCertificatePEM()

var options = inject.Options{
	Image: "credbroker:1", CA: []byte(certificate),
	Service: "credbroker", Namespace: "credbroker-system", Audience: "credbroker-enroll",
}

const pod = `kind: Pod
apiVersion: v1
metadata:
  name: app
  labels: {credbroker.dev/inject: azure}
spec:
  containers:
  - name: app
    image: app
`

func injected(t *testing.T, file string) string {
	t.Helper()
	result, err := inject.Manifests([]byte(file), options)
	testenv.NoError(t, err)
	return string(result)
}

func decode(t *testing.T, document string) (p corev1.Pod) {
	t.Helper()
	testenv.NoError(t, yaml.UnmarshalStrict([]byte(document), &p))
	return p
}

func TestEveryLineOfTheFileIsKeptInItsOrder(t *testing.T) {
	const untouched = "# A licence.\n\n---\nkind:    Service\nmetadata:\n        labels: {credbroker.dev/inject: azure}\n\n--- # The job.\n"
	const job = `# Runs each night.
kind: CronJob
apiVersion: batch/v1
spec:
  schedule: '0 3 * * *' # UTC
  jobTemplate:
    spec:
      template:
        spec:
          volumes:
          - {name: keys, secret: {secretName: keys, defaultMode: 0440}}
          containers:
          # The only one.
          - name: app
            tty: yes
            args: ["on", '007', "$(HOME)", "<image>", "日本語"]
            command:
            - |
              echo "a: b" # not a comment
              ---
        metadata:
          labels:
            credbroker.dev/inject: azure # For storage.
`
	result := injected(t, untouched+job+"---\n"+untouched)
	rest, begins := strings.CutPrefix(result, untouched)
	if !begins || !strings.HasSuffix(result, "---\n"+untouched) {
		t.Fatalf("other documents changed:\n%s", result)
	}
	for line := range strings.Lines(job) {
		var found bool
		if _, rest, found = strings.Cut(rest, line); !found {
			t.Fatalf("%q is missing or has moved:\n%s", line, result)
		}
	}
	testenv.WantMentions(t, result, "name: credbroker-proxy")
	if again := injected(t, result); again != result {
		t.Errorf("a second run changed the file:\n%s", cmp.Diff(result, again))
	}
}

func TestEachWayToSaveAFileGivesTheSamePod(t *testing.T) {
	want := decode(t, injected(t, pod))
	for name, file := range map[string]string{
		"CRLF and a byte order mark": "\ufeff" + strings.ReplaceAll("---\n"+pod, "\n", "\r\n"),
		"UTF-16":                     testenv.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(pod)),
		"JSON with tabs":             string(testenv.Must(json.MarshalIndent(decode(t, pod), "", "\t"))),
		"no last line break":         strings.TrimSpace(pod),
		"empty fields":               strings.Replace(pod, "  labels", "  annotations:\n  labels", 1) + "    env: []\n  volumes:\n",
	} {
		if diff := cmp.Diff(want, decode(t, injected(t, file))); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}

func TestAnAliasDoesNotCarryTheProxyElsewhere(t *testing.T) {
	var list struct{ Items []corev1.Pod }
	testenv.NoError(t, yaml.Unmarshal([]byte(injected(t, `items:
- metadata: {name: plain}
  spec: &spec
    containers:
    - &app {name: app, env: [{name: A, value: a}]}
    - {<<: *app, name: second}
- metadata: {labels: {credbroker.dev/inject: azure}}
  spec: *spec
`)), &list))
	plain, labelled := list.Items[0].Spec, list.Items[1].Spec
	if len(plain.InitContainers) > 0 || len(plain.Containers[1].Env) != 1 {
		t.Errorf("the pod with no label changed: %+v", plain)
	}
	testenv.WantMentions(t, fmt.Sprint(labelled.Containers[1].Name, labelled.Containers[1].Env), "second", "{A a", "IDENTITY_ENDPOINT")
}

func TestAFileThatCannotBeUsedGivesNoOutput(t *testing.T) {
	for want, file := range map[string]string{
		"starts at line 11":          pod + "---\nkind: [\n",
		"already defined":            pod + "metadata: {}\n",
		"a line that holds only ---": pod + "--- {kind: Pod}\n",
		"no pod or pod template":     strings.Replace(pod, "credbroker.dev/inject", "app", 1),
		"to the pod template":        "{metadata: {labels: {credbroker.dev/inject: azure}}, spec: {template: {spec: {containers: []}}}}",
		"move the annotation": `{metadata: {annotations: {serviceoperator.azure.com/credential-from: narrow}},
  spec: {template: {metadata: {labels: {credbroker.dev/inject: azure}}, spec: {containers: []}}}}`,
		"credential-from to the pod template": `{kind: List, items: [{metadata: {annotations: {serviceoperator.azure.com/credential-from: narrow}},
  spec: {template: {metadata: {labels: {credbroker.dev/inject: azure}}, spec: {containers: []}}}}]}`,
		"and its annotations to the pod template": `{kind: List, items: [{metadata: {labels: {credbroker.dev/inject: azure}}, spec: {containers: []}},
  {metadata: {labels: {credbroker.dev/inject: azure}}, spec: {template: {spec: {containers: []}}}}]}`,
		"contains itself": "a: &a [*a]",
	} {
		result, err := inject.Manifests([]byte(file), options)
		testenv.WantMentions(t, fmt.Sprint(err), want)
		if len(result) > 0 {
			t.Errorf("%s: printed %s", want, result)
		}
	}
}

func TestAPrivateKeyIsNeverCopiedIntoAPod(t *testing.T) {
	for _, ca := range []string{key, certificate + key, ""} {
		withCA := options
		withCA.CA = []byte(ca)
		_, err := inject.Manifests([]byte(pod), withCA)
		testenv.WantMentions(t, fmt.Sprint(err), "and no key")
	}
}
