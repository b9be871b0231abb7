package kubetest_test

import (
	"bytes"
	"fmt"
	"sync"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	certutil "k8s.io/client-go/util/cert"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestClusterEnforcesRBACAndKeepsItsStateAcrossARestart(t *testing.T) {
	c := kubetest.Start(t)
	namespace := c.Namespace(t, "team")
	c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: %s}, stringData: {k: v}}", namespace))
	stranger := kubernetes.NewForConfigOrDie(c.ServiceAccount(t, namespace, "stranger"))
	_, keysBefore := c.Issuer(t)

	c.StopAPIServer()
	c.StartAPIServer(t)

	if _, keys := c.Issuer(t); !bytes.Equal(keys, keysBefore) {
		t.Error("the signing keys changed")
	}
	if _, err := stranger.CoreV1().Secrets(namespace).Get(t.Context(), "s", metav1.GetOptions{}); !apierrors.IsForbidden(err) {
		t.Errorf("a ServiceAccount with no role got %v, want Forbidden", err)
	}
	if s, err := c.Clientset.CoreV1().Secrets(namespace).Get(t.Context(), "s", metav1.GetOptions{}); err != nil || string(s.Data["k"]) != "v" {
		t.Fatalf("the Secret is %v, %v", s, err)
	}

	c.StartControllers(t)
	c.Delete(t, fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}", namespace))
	testenv.Eventually(t, func() error {
		if _, err := c.Clientset.CoreV1().Namespaces().Get(t.Context(), namespace, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			return fmt.Errorf("the namespace is still there (%w)", err)
		}
		return nil
	})
}

func TestParallelTestsCanAddUsers(t *testing.T) {
	c := kubetest.Start(t)
	var serials sync.Map
	var adding sync.WaitGroup
	for i := range 50 {
		adding.Go(func() {
			serial := testenv.Must(certutil.ParseCertsPEM(c.User(t, fmt.Sprint("user-", i)).CertData))[0].SerialNumber
			if _, taken := serials.LoadOrStore(serial.String(), true); taken {
				t.Errorf("two users have the serial number %s", serial)
			}
		})
	}
	adding.Wait()
}
