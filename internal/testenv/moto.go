package testenv

import (
	"net"
	"strings"
	"testing"
)

// Moto is a moto server that checks signatures and trust policies.
type Moto struct {
	URL string
	// Keys are the access key ID and the secret of the user root.
	Keys []string
}

// StartMoto starts a server that lasts for one test.
func StartMoto(t testing.TB) *Moto {
	t.Helper()
	host, port, err := net.SplitHostPort(FreeAddress(t))
	NoError(t, err)
	server := Start(t, []string{"INITIAL_NO_AUTH_ACTION_COUNT=3"}, Program(t, "moto_server"), "-H", host, "-p", port)
	m := &Moto{URL: server.Await(t, `Running on (http://[\d.:]+)`)[1], Keys: []string{"none", "none"}}
	m.Keys = strings.Fields(m.setUp(t))
	return m
}

// AddRoles creates roles. Each is NAME=TRUST_POLICY.
func (m *Moto) AddRoles(t testing.TB, roles ...string) {
	t.Helper()
	m.setUp(t, roles...)
}

func (m *Moto) setUp(t testing.TB, roles ...string) string {
	t.Helper()
	env := []string{"AWS_ENDPOINT_URL=" + m.URL, "AWS_DEFAULT_REGION=us-east-1", "AWS_ACCESS_KEY_ID=" + m.Keys[0], "AWS_SECRET_ACCESS_KEY=" + m.Keys[1]}
	stdout, stderr, code := Run(t, env, Program(t, "python"), append([]string{Path("internal/testenv/testdata/moto_setup.py")}, roles...)...)
	if code != 0 {
		t.Fatal(stderr)
	}
	return stdout
}
