package kubetest

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/envtest"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/internal/testenv"
)

// User returns the configuration of a user, who may do only what RBAC allows.
func (c *Cluster) User(t testing.TB, name string, groups ...string) *rest.Config {
	t.Helper()
	c.signing.Lock()
	defer c.signing.Unlock()
	user, err := c.env.AddUser(envtest.User{Name: name, Groups: groups}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return user.Config()
}

// ServiceAccount returns a configuration with a real token of a ServiceAccount,
// which it creates if need be.
func (c *Cluster) ServiceAccount(t testing.TB, namespace, name string) *rest.Config {
	t.Helper()
	config := rest.AnonymousClientConfig(c.Config)
	config.BearerToken = c.Token(t, namespace, name)
	return config
}

// Token returns a token of a ServiceAccount, which it creates if need be. With no
// audiences the token is for the API server.
func (c *Cluster) Token(t testing.TB, namespace, name string, audiences ...string) string {
	t.Helper()
	c.Apply(t, fmt.Sprintf("{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %q, name: %q}}", namespace, name))
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{Audiences: audiences}}
	reply, err := c.Clientset.CoreV1().ServiceAccounts(namespace).CreateToken(t.Context(), name, request, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return reply.Status.Token
}

// Issuer returns the issuer of ServiceAccount tokens and its key set, as the API
// server publishes them.
func (c *Cluster) Issuer(t testing.TB) (url string, jwks []byte) {
	t.Helper()
	get := func(path string) []byte {
		body, err := c.Clientset.RESTClient().Get().AbsPath(path).DoRaw(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		return body
	}
	var discovery struct{ Issuer string }
	if err := json.Unmarshal(get("/.well-known/openid-configuration"), &discovery); err != nil {
		t.Fatal(err)
	}
	return discovery.Issuer, get("/openid/v1/jwks")
}

// Kubeconfig writes config to a file that lasts for the test, and returns its path.
func Kubeconfig(t testing.TB, config *rest.Config) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "kubeconfig")
	err := clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "test",
		Contexts:       map[string]*clientcmdapi.Context{"test": {Cluster: "test", AuthInfo: "test"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"test": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{"test": {
			ClientCertificateData: config.CertData, ClientKeyData: config.KeyData, Token: config.BearerToken,
		}},
	}, path)
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Allow gives a user rules of RBAC, as a YAML list, in one namespace or with "" in
// the whole cluster. They replace those of an earlier call for the same place, and
// are in force when it returns.
func (c *Cluster) Allow(t testing.TB, user, namespace, rules string) {
	t.Helper()
	role := "Role"
	if namespace == "" {
		role = "ClusterRole"
	}
	var parsed []rbacv1.PolicyRule
	if err := yaml.UnmarshalStrict([]byte(rules), &parsed); err != nil {
		t.Fatal(err)
	}
	// A rule for a resource that does not exist shows when the authorizer has caught up.
	marker := authorizationv1.ResourceAttributes{Namespace: namespace, Verb: "get", Resource: rand.Text()}
	marked, _ := json.Marshal(append(parsed, rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{marker.Resource}, Verbs: []string{marker.Verb}}))
	c.Apply(t, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: %[1]s
metadata: {name: %[2]q, namespace: %[3]q}
rules: %[4]s
---
apiVersion: rbac.authorization.k8s.io/v1
kind: %[1]sBinding
metadata: {name: %[2]q, namespace: %[3]q}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: %[1]s, name: %[2]q}
subjects: [{kind: User, name: %[2]q}]`, role, user, namespace, marked))
	testenv.Eventually(t, func() error {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &marker}}
		if err := c.Client.Create(t.Context(), review); err != nil || review.Status.Allowed {
			return err
		}
		return errors.New("the rules are not in force")
	})
}
