// Package testenv gives tests their surroundings: outside programs, the real
// credbroker binary, and an environment in which no cloud SDK leaves loopback.
package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// Program returns the path of an outside program. Without it the test is
// skipped, or fails under CI=true. With -short the test is always skipped.
func Program(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skipf("-short runs no test that needs %s", name)
	}
	path, err := exec.LookPath(name)
	if err != nil {
		Missing(t, name)
	}
	return path
}

// Missing skips a test that lacks something from outside, or fails it under
// CI=true.
func Missing(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s is not installed: run make tools", what)
	}
	// Without -v, go test shows no skip, so make test prints this file.
	if log, err := os.OpenFile(os.Getenv("TEST_SKIP_LOG"), os.O_WRONLY|os.O_APPEND, 0); err == nil {
		fmt.Fprintf(log, "SKIP %s: %s is not installed\n", t.Name(), what)
		_ = log.Close()
	}
	t.Skipf("%s is not installed: run make tools", what)
}

// Path returns the absolute path of a file in the repository.
func Path(elem ...string) string {
	return filepath.Join(append([]string{root}, elem...)...)
}

// root is found from the working directory, since -trimpath hides a source file's path.
var root = func() string {
	for dir := Must(os.Getwd()); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return ""
}()

// Binary returns the path of credbroker, built from this checkout.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Test packages share one binary: go build leaves a current one alone, and
// replaces an old one without disturbing those who run it. Debug
// information would only slow the link.
var build = sync.OnceValues(func() (string, error) {
	path := Path("bin", "test", "credbroker")
	unlock, err := lockDir(filepath.Dir(path))
	if err != nil {
		return "", err
	}
	defer unlock()
	cmd := exec.Command("go", "build", "-ldflags=-s -w", "-o", path, "./cmd/credbroker")
	cmd.Dir = Path()
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building credbroker: %w\n%s", err, out)
	}
	return path, nil
})
