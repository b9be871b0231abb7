package object

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/testenv"
)

func TestOnlyATemporaryProblemIsTriedAgain(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		var result lazy[int]
		attempts := 0
		parse := func(_ *Secret, problems *Problems) int {
			attempts++
			*problems = append(*problems, Problem{Temporary: attempts == 1})
			return attempts
		}
		for _, step := range []struct {
			after time.Duration
			want  int
		}{{0, 1}, {retryInterval / 2, 1}, {retryInterval, 2}, {time.Hour, 2}} {
			time.Sleep(step.after)
			if got, problems := result.get(nil, parse); got != step.want || len(problems) != 1 {
				t.Errorf("after %v more, got attempt %d with %v, want attempt %d", step.after, got, problems, step.want)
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
