package certs

import (
	"crypto/x509"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/testenv"
)

func runCerts(dir, line string) error {
	cmd := NewCommand()
	cmd.SetArgs(append(strings.Fields(line), "--dir", dir))
	cmd.SetOut(io.Discard)
	cmd.SetErr(io.Discard)
	return cmd.Execute()
}

func TestCertsKeepsItsCAForLaterCallers(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "pki")
	in := func(name string) string { return filepath.Join(dir, name) }
	for _, line := range []string{"--server localhost,127.0.0.1 --client spiffe://a/b?x=y", "--client oncall=oncall.test"} {
		if err := runCerts(dir, line); err != nil {
			t.Fatal(err)
		}
	}
	for stem, usage := range map[string]x509.ExtKeyUsage{
		"server": x509.ExtKeyUsageServerAuth, "client": x509.ExtKeyUsageClientAuth, "oncall": x509.ExtKeyUsageClientAuth,
	} {
		source, err := mtls.Load(mtls.Files{CA: in("ca.crt"), Cert: in(stem + ".crt"), Key: in(stem + ".key")}, nil)
		if err != nil {
			t.Fatal(err)
		}
		config := source.ClientConfig("")
		pair, _ := config.GetClientCertificate(nil)
		if _, err := pair.Leaf.Verify(x509.VerifyOptions{Roots: config.RootCAs, KeyUsages: []x509.ExtKeyUsage{usage}}); err != nil {
			t.Errorf("%s: %v", stem, err)
		}
	}

	if err := os.Remove(in("ca.key")); err != nil {
		t.Fatal(err)
	}
	if err := runCerts(dir, "--client a"); err == nil || !strings.Contains(err.Error(), "ca.key") {
		t.Errorf("with the CA's key moved away: %v", err)
	}
}

func TestCertsWritesNothingOnBadInput(t *testing.T) {
	for _, line := range []string{
		"", "--server localhost:8443", "--server a --client local:sidecar", "--client 127.0.0.1", "--client CA=a",
		"--client ../up=a", "--client a --client b", "--client a --lifetime 0", "--client a --ca-lifetime -1h",
	} {
		dir := t.TempDir()
		err := runCerts(dir, line)
		if written, _ := os.ReadDir(dir); err == nil || len(written) > 0 {
			t.Errorf("%q: wrote %v, with the error %v", line, written, err)
		}
	}
}

func TestCertsRenewsACallersFileButNeverGivesItToAnother(t *testing.T) {
	dir := t.TempDir()
	read := func() string { return string(testenv.Must(os.ReadFile(filepath.Join(dir, "client.crt")))) }
	testenv.NoError(t, runCerts(dir, "--client first.test"))
	issued := read()
	testenv.WantMentions(t, fmt.Sprint(runCerts(dir, "--client second.test")), "first.test", "FILE=NAME")
	if read() != issued {
		t.Fatal("the first caller's certificate was replaced")
	}
	testenv.NoError(t, runCerts(dir, "--client first.test"))
	if read() == issued {
		t.Error("the certificate was not renewed")
	}
}

func TestGitAddsTheCertificatesButNoKey(t *testing.T) {
	repository := t.TempDir()
	git := func(args ...string) string {
		stdout, stderr, code := testenv.Run(t, []string{"GIT_CONFIG_GLOBAL=" + os.DevNull}, testenv.Program(t, "git"), append([]string{"-C", repository}, args...)...)
		if code != 0 {
			t.Fatal(stderr)
		}
		return stdout
	}
	git("init")
	for name, content := range map[string]string{".gitignore": "notes", "notes": "ignored already"} {
		testenv.NoError(t, os.WriteFile(filepath.Join(repository, name), []byte(content), 0o600))
	}
	for _, dir := range []string{"pki", ".", "."} {
		testenv.NoError(t, runCerts(filepath.Join(repository, dir), "--server localhost --client a.test"))
	}
	git("add", "--all")
	if added := git("ls-files"); strings.Contains(added, ".key") || strings.Contains(added, "notes") || !strings.Contains(added, "pki/ca.crt") {
		t.Errorf("git added:\n%s", added)
	}
}
