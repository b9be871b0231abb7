package kubelist_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/internal/kubelist"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestAWatchResumesOnlyIfTheVersionHasNotGoneBack(t *testing.T) {
	const resumeFrom = "900"
	for _, tc := range []struct {
		name    string
		status  int
		current string
		want    metav1.StatusReason
	}{
		{name: "the same version", status: http.StatusOK, current: "900"},
		{name: "a later one", status: http.StatusOK, current: "1000"},
		{name: "an earlier one", status: http.StatusOK, current: "95", want: metav1.StatusReasonExpired},
		{name: "an outage", status: http.StatusServiceUnavailable, want: metav1.StatusReasonExpired},
		{name: "an overload", status: http.StatusTooManyRequests, want: metav1.StatusReasonTooManyRequests},
		{name: "no right to read", status: http.StatusForbidden, want: metav1.StatusReasonForbidden},
	} {
		t.Run(tc.name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				w.WriteHeader(tc.status)
				if !req.URL.Query().Has("watch") {
					_, _ = fmt.Fprintf(w, `{"metadata": {"resourceVersion": %q}}`, tc.current)
				}
			}))
			defer server.Close()
			client := testenv.Must(corev1client.NewForConfig(&rest.Config{Host: server.URL, WrapTransport: kubelist.Transport}))

			w, err := client.Secrets("a").Watch(t.Context(), metav1.ListOptions{ResourceVersion: resumeFrom})
			if err == nil {
				w.Stop()
			}
			if apierrors.ReasonForError(err) != tc.want || (err == nil) != (tc.want == "") {
				t.Errorf("got %v, want the reason %q", err, tc.want)
			}
		})
	}
}
