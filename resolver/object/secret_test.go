package object

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/resolver/internal/azurecert"
)

func TestOnlyATemporaryProblemIsTriedAgain(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		o := NewSecret(&metav1.ObjectMeta{Namespace: "a", Name: "s"}, map[string][]byte{keyCertificate: []byte("x")})
		s, attempts := o.Secret, 0
		s.certificate.open = func() (_ azurecert.Certificate, err error) {
			if attempts++; attempts == 1 {
				return azurecert.Certificate{}, fmt.Errorf("attempt 1: %w", azurecert.ErrTemporary)
			}
			return azurecert.Certificate{}, fmt.Errorf("attempt %d", attempts)
		}
		for _, step := range []struct {
			after time.Duration
			want  string
		}{{0, "attempt 1"}, {retryInterval / 2, "attempt 1"}, {retryInterval, "attempt 2"}, {time.Hour, "attempt 2"}} {
			time.Sleep(step.after)
			_, problems := s.AsSharedIdentitySecret(t.Context())
			_, listed := o.WithoutOpening().Secret.AsSharedIdentitySecret(t.Context())
			for _, problems := range []Problems{problems, listed} {
				testenv.NoError(t, testenv.Mentions(fmt.Sprint(problems), step.want))
				if problems.MayEnd() != (step.want == "attempt 1") {
					t.Errorf("%v: MayEnd is %v", problems, problems.MayEnd())
				}
			}
		}
	})
}

func TestASecretPastALimitIsInvalidAndKeepsNoValue(t *testing.T) {
	withKeys := func(count int, data map[string][]byte) map[string][]byte {
		for i := len(data); i < count; i++ {
			data[fmt.Sprint("key-", i)] = nil
		}
		return data
	}
	for _, tc := range []struct {
		name    string
		data    map[string][]byte
		problem string
	}{
		{name: "a value at the limit", data: map[string][]byte{"SessionToken": make([]byte, maxValueSize)}},
		{name: "a value past it", data: map[string][]byte{keyClientSecret: make([]byte, maxValueSize+1)}, problem: "16 KiB"},
		{name: "a chain at the limit", data: map[string][]byte{keyCertificate: make([]byte, maxCertificateSize)}},
		{name: "a chain past it", data: map[string][]byte{keyCertificate: make([]byte, maxCertificateSize+1)}, problem: "256 KiB"},
		{name: "too many keys", data: withKeys(maxKeys+1, map[string][]byte{keyClientSecret: {'s'}}), problem: "limit of 1000"},
		{name: "an unrelated Secret", data: withKeys(maxKeys+1, map[string][]byte{"release": make([]byte, 1<<20)})},
	} {
		o := NewSecret(&metav1.ObjectMeta{Namespace: "a", Name: "s"}, tc.data)
		got := o.Describe(o.Problems)
		if (got == "") != (tc.problem == "") || !strings.Contains(got, tc.problem) || got != "" && o.Size() != 0 {
			t.Errorf("%s: got %q and %d bytes kept, want %q", tc.name, got, o.Size(), tc.problem)
		}
	}
}

func TestAShrunkSecretsCertificateIsAProblem(t *testing.T) {
	o := NewSecret(&metav1.ObjectMeta{Namespace: "a", Name: "s"}, map[string][]byte{keyCertificate: []byte("x")}).Shrink(Problem{})
	if _, problems := o.Secret.AsTenantCredential(t.Context()); len(problems) == 0 {
		t.Error("it passes for a credential")
	}
}
