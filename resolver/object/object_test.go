package object

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func FuzzNames(f *testing.F) {
	for _, seed := range []string{"", "a", "a-b", "-a", "a-", "a.b", "a..b", "A", "a/b", "a\n", "é", strings.Repeat("a", 63), strings.Repeat("a", 64), strings.Repeat("a", 254)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		if IsNamespaceName(name) != (len(validation.IsDNS1123Label(name)) == 0) || IsObjectName(name) != (len(validation.IsDNS1123Subdomain(name)) == 0) {
			t.Errorf("Kubernetes judges %q otherwise", name)
		}
	})
}

// Whatever one entry of a Secret holds, no problem quotes it, and a Secret with a
// secret or a certificate never passes for one that needs neither.
func FuzzCredentialSecret(f *testing.F) {
	cert, key := fx.ClientCertificatePEM()
	for _, k := range append([]string{"AccessKeyID", "sessionToken", "clientSecret"}, azureKeys...) {
		f.Add(k, []byte("PLANTED \x00"))
		f.Add(k, []byte(cert+key))
	}
	f.Add(keyCertificate, []byte("\x30\x0b\x04\x01\x00\x02\x06\x7fPLANTED"))
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		data := map[string][]byte{keySubscriptionID: []byte(fx.Tenant), keyTenantID: []byte(fx.Tenant), KeyClientID: []byte(fx.Tenant)}
		data[key] = value
		o := NewSecret(&metav1.ObjectMeta{Name: "s", Namespace: "a"}, data)
		tenant, asTenant := o.Secret.AsTenantCredential(t.Context())
		_, asGlobal := o.Secret.AsGlobalCredential(t.Context())
		_, asKeys := o.Secret.AsStaticKeys()
		for _, problems := range []Problems{asTenant, asGlobal, asKeys} {
			if text := o.Describe(problems); strings.Contains(strings.ToUpper(text), "PLANTED") && !strings.Contains(strings.ToUpper(key), "PLANTED") {
				t.Errorf("%q quotes the value", text)
			}
		}
		if (key == keyClientSecret || key == keyCertificate) && len(asTenant) == 0 && tenant.Method == brokerv1.Method_METHOD_WORKLOAD_IDENTITY {
			t.Errorf("%s was ignored", key)
		}
	})
}

func TestAnObjectKeepsFewProblemsAndIsChargedForThem(t *testing.T) {
	nulls := map[string]any{}
	for i := range 20_000 {
		nulls[strconv.Itoa(i)] = nil
	}
	meta := &metav1.ObjectMeta{Namespace: "a", Name: "aws-workload", Annotations: map[string]string{
		corev1.LastAppliedConfigAnnotation: string(testenv.Must(json.Marshal(map[string]any{"spec": nulls}))),
	}}
	o := Kinds{}.NewResource(v1alpha1.KindAWSServiceAccountIdentity, meta, map[string]any{"roleARN": "arn:aws:iam::111122223333:role/a"})
	if kept := len(fmt.Sprint(o.Problems)); len(o.Problems) == 0 || kept > 64<<10 || o.Size() < kept {
		t.Errorf("it has %d problems in %d bytes, and is charged %d", len(o.Problems), kept, o.Size())
	}
}

func TestARoleWithTooManyProblemsMayAdmitAnyNamespace(t *testing.T) {
	spec := map[string]any{"allowedNamespaces": map[string]any{"list": []any{"a"}, "selecter": map[string]any{}}}
	for i := range 1000 {
		spec[strconv.Itoa(i)] = nil // These sort first.
	}
	role := Kinds{}.NewResource(v1alpha1.KindAWSClusterRoleIdentity, &metav1.ObjectMeta{Name: "r"}, spec)
	if role.CertainlyExcludes(NewNamespace(&metav1.ObjectMeta{Name: "b"})) {
		t.Error("its misspelt selector was passed over")
	}
}

func TestAValueOfTheWrongTypeIsOneProblem(t *testing.T) {
	const arn = `"roleARN": "arn:aws:iam::111122223333:role/a", `
	for _, c := range []struct{ kind, spec, want string }{
		{v1alpha1.KindAWSClusterRoleIdentity, `{` + arn + `"durationSeconds": "900"}`, "spec.durationSeconds"},
		{v1alpha1.KindAWSClusterRoleIdentity, `{` + arn + `"inlinePolicy": {"Statement": []}}`, "spec.inlinePolicy"},
		{v1alpha1.KindAWSClusterRoleIdentity, `{` + arn + `"policyARNs": [["a"], "b"]}`, "spec.policyARNs[0] spec.policyARNs[1]"},
		{v1alpha1.KindAWSClusterRoleIdentity, `{"roleARN": ["a"]}`, "spec.roleARN"},
		{v1alpha1.KindAWSClusterStaticIdentity, `{"secretRef": ["a"]}`, "spec.secretRef"},
		// It hides no problem of another field.
		{v1alpha1.KindAWSClusterRoleIdentity, `{` + arn + `"sourceIdentity": [], "sourceIdentityRef": null}`, "spec.sourceIdentity spec.sourceIdentityRef"},
	} {
		var spec any
		testenv.NoError(t, json.Unmarshal([]byte(c.spec), &spec))
		var fields []string
		problems := Kinds{}.NewResource(c.kind, &metav1.ObjectMeta{Name: "a"}, spec).Problems
		for _, p := range problems {
			fields = append(fields, p.Field)
		}
		if strings.Join(fields, " ") != c.want {
			t.Errorf("%s has the problems %q, want one each for %s", c.spec, problems, c.want)
		}
	}
}
