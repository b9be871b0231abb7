package daemon_test

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

// fullPipe returns a named pipe that has no room left, and that nobody reads.
func fullPipe(t *testing.T) string {
	path := filepath.Join(t.TempDir(), "pipe")
	testenv.NoError(t, syscall.Mkfifo(path, 0o600))
	fd := testenv.Must(syscall.Open(path, syscall.O_RDWR|syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0))
	t.Cleanup(func() { _ = syscall.Close(fd) })
	for {
		if _, err := syscall.Write(fd, []byte{'\n'}); err != nil {
			return path
		}
	}
}

// startWithFullStderr starts the binary with a stderr that takes no more.
func startWithFullStderr(t *testing.T, env []string, args ...string) *testenv.Process {
	return testenv.Start(t, env, "sh", slices.Concat([]string{"-c", `exec "$@" 2>"$0"`, fullPipe(t), testenv.Binary(t)}, args)...)
}

func getToken(t *testing.T, tenant *brokertest.OneTenant, address string) {
	t.Helper()
	_, stderr, code := testenv.Run(t, tenant.ClientEnv(address), testenv.Binary(t),
		"token", "--namespace", brokertest.Namespace, "--aws", "--identity", brokertest.RoleIdentity, "--timeout", "60s")
	if code != 0 {
		t.Fatalf("no token: %s", stderr)
	}
}

func TestAFullStderrBlocksNeitherAMissNorSIGTERM(t *testing.T) {
	tenant, address := brokertest.NewOneTenant(t), testenv.FreeAddress(t)
	broker := startWithFullStderr(t, tenant.CloudEnv(), "serve", "--listen", address, "--manifests", tenant.Manifests,
		"--tls-cert", tenant.Server.Cert, "--tls-key", tenant.Server.Key, "--client-ca", tenant.Server.CA)
	getToken(t, tenant, address)
	broker.Signal(syscall.SIGTERM)
	if code := broker.Wait(t); code != 0 {
		t.Errorf("exit code %d", code)
	}
}

func TestAFullStderrDoesNotBlockTheLastError(t *testing.T) {
	if code := startWithFullStderr(t, nil, "serve", "--max-staleness=0").Wait(t); code != 1 {
		t.Errorf("exit code %d", code)
	}
}

func TestFailedHandshakesAreLoggedAtALimitedRate(t *testing.T) {
	const handshakes = 1000
	tenant := brokertest.NewOneTenant(t)
	broker := tenant.StartBroker(t, nil, "--manifests", tenant.Manifests)
	for range handshakes {
		conn := testenv.Must(net.Dial("tcp", broker.Address))
		testenv.Must(fmt.Fprintln(conn, "this is not TLS"))
		_, _ = conn.Read(make([]byte, 1)) // It ends when the broker hangs up.
		testenv.NoError(t, conn.Close())
	}
	broker.AwaitPage(t, "/metrics", http.StatusOK, "\ncredbroker_log_lines_dropped_total ")
	if brokertest.CheckPage(broker.Ops, "/metrics", http.StatusOK, "\ncredbroker_log_lines_dropped_total 0\n") == nil {
		t.Error("no dropped line was counted")
	}
	broker.Signal(syscall.SIGTERM)
	broker.Wait(t)
	log := broker.Stderr.String()
	if lines := strings.Count(log, "handshake failed"); lines == 0 || lines > handshakes/4 {
		t.Errorf("%d of %d handshakes were logged", lines, handshakes)
	}
	testenv.WantMentions(t, log, "log lines dropped", "shutting down")
}

func TestTheAuditFileFollowsItsRotation(t *testing.T) {
	tenant, address, path := brokertest.NewOneTenant(t), testenv.FreeAddress(t), filepath.Join(t.TempDir(), "audit.log")
	broker := tenant.Serve(t, address, "CREDBROKER_AUDIT_LOG="+path)
	wantOneLine := func() {
		t.Helper()
		getToken(t, tenant, address)
		content, err := os.ReadFile(path)
		if lines := strings.Count(string(content), `"rpc":"GetToken"`); lines != 1 {
			t.Errorf("the file has %d lines: %v", lines, err)
		}
	}
	wantOneLine()
	testenv.NoError(t, errors.Join(os.Rename(path, path+".1"), os.Remove(path+".1")))
	wantOneLine()
	testenv.NoError(t, os.RemoveAll(path))
	broker.Signal(syscall.SIGHUP)
	broker.Await(t, "audit file reopened")
	testenv.Must(os.Stat(path))
	wantOneLine()
}

func TestSIGHUPDoesNotEndABrokerThatAuditsToStdout(t *testing.T) {
	tenant, address := brokertest.NewOneTenant(t), testenv.FreeAddress(t)
	tenant.Serve(t, address).Signal(syscall.SIGHUP)
	getToken(t, tenant, address)
}
