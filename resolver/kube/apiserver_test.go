package kube

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestAProxysReplyDoesNotPassForAnEmptyList(t *testing.T) {
	for reply, isList := range map[string]bool{
		`{"metadata": {"resourceVersion": "1"}, "items": []}`: true,
		`{"metadata": {"resourceVersion": "1"}, "rows": []}`:  false,
		`{"items": []}`: false, `{}`: false, `<html>`: false, ``: false,
	} {
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, reply) }))
		grants := testenv.Must(newAPIServer(&rest.Config{Host: proxy.URL})).unstructured(v1alpha1.GroupVersion.WithResource("callergrants"), allNamespaces)
		if _, err := grants.list(t.Context(), metav1.ListOptions{}); (err == nil) != isList {
			t.Errorf("%q: got %v", reply, err)
		}
		proxy.Close()
	}
}
