package brokertest

import (
	"cmp"
	"crypto/tls"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// ARMAudience is the audience of the simulated Azure Resource Manager.
const ARMAudience = "https://management.core.windows.net/"

// Clouds are the simulated clouds, served on loopback until the test ends.
type Clouds struct {
	Cloud     *cloudsim.Cloud
	Endpoints *cloudsim.Endpoints
	// IssuerURL is that of the cluster given to TrustCluster.
	IssuerURL string

	caFile string
}

// StartClouds returns clouds that know no identity yet.
func StartClouds(t testing.TB) *Clouds {
	t.Helper()
	dir := t.TempDir()
	c := &Clouds{Cloud: cloudsim.New(), caFile: filepath.Join(dir, "clouds.crt")}
	ca := testenv.Must(mtls.NewCA("simulated clouds", 24*time.Hour))
	cert, key := filepath.Join(dir, "tls.crt"), filepath.Join(dir, "tls.key")
	testenv.NoError(t, testenv.Must(ca.IssueServer(24*time.Hour, "127.0.0.1")).Write(cert, key))
	onFreePort := func(string) (net.Listener, error) { return net.Listen("tcp", "127.0.0.1:0") }
	c.Endpoints = testenv.Must(c.Cloud.Listen(testenv.Must(tls.LoadX509KeyPair(cert, key)), ca.Certificate, onFreePort))
	t.Cleanup(c.Endpoints.Close)
	testenv.NoError(t, os.WriteFile(c.caFile, c.Endpoints.CAPEM, 0o600))
	return c
}

// CloudEnv returns the variables that point a process's SDKs at the clouds.
func (c *Clouds) CloudEnv() []string { return c.Endpoints.Env(c.caFile) }

// TrustCluster makes the clouds verify ServiceAccount tokens with a cluster's keys. It takes the
// results of kubetest's Issuer.
func (c *Clouds) TrustCluster(issuerURL string, jwks []byte) {
	if err := c.Cloud.TrustIssuer(issuerURL, jwks); err != nil {
		panic(err)
	}
	c.IssuerURL = issuerURL
}

// Federation returns the rule with which an app or a role trusts a ServiceAccount of that cluster.
func (c *Clouds) Federation(namespace, serviceAccount string) cloudsim.Federation {
	return cloudsim.Federation{Issuer: c.IssuerURL, Subject: cloudsim.Subject(namespace, serviceAccount)}
}

// IssuedTo asks the cloud, not the broker, whose token this is: a client ID, or the ARN of a role
// or a user. It returns "" for a token that the cloud did not issue.
func IssuedTo(cloud *cloudsim.Cloud, token *brokerv1.Token) (identity string, expires time.Time) {
	return OwnerOf(cloud, cmp.Or(token.GetAzure().GetAccessToken(), token.GetAws().GetAccessKeyId()))
}

// OwnerOf is IssuedTo for an Azure access token or an AWS access key ID.
func OwnerOf(cloud *cloudsim.Cloud, accessTokenOrKeyID string) (identity string, expires time.Time) {
	if token, ok := cloud.Entra.Lookup(accessTokenOrKeyID); ok {
		return token.ClientID, token.Expires
	}
	principal, _ := cloud.STS.Lookup(accessTokenOrKeyID)
	return cmp.Or(principal.RoleARN, principal.ARN), principal.Expires
}
