package proxy_test

import (
	"context"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/proxy"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// statusWith serves one request that presents what authToken returns, and shuts down.
func statusWith(t *testing.T, file string, log *testenv.Buffer, authToken func() string) int {
	t.Helper()
	_, broker := scripted.Start(t, scripted.Token("a", time.Hour))
	options := proxy.Options{Address: testenv.FreeAddress(t), AuthTokenFile: file, Azure: scripted.Azure("team-a")}
	ctx, stop := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- proxy.Run(ctx, broker, options, slog.New(slog.NewTextHandler(log, nil))) }()
	defer func() {
		stop()
		if err := <-served; err != nil {
			t.Error(err)
		}
	}()

	testenv.Eventually(t, func() error { return testenv.Mentions(log.String(), "proxy listening") })
	request, err := http.NewRequest(http.MethodGet, "http://"+options.Address+"/azure?resource=api://app", nil)
	if err != nil {
		t.Fatal(err)
	}
	request.Header.Set("X-Identity-Header", authToken())
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	return response.StatusCode
}

func TestTheAuthTokenFileIsMadeOnceAndHiddenFromOthers(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	var made []byte
	statusWith(t, file, new(testenv.Buffer), func() string {
		made, _ = os.ReadFile(file)
		return string(made)
	})
	if status := statusWith(t, file, new(testenv.Buffer), func() string { return string(made) }); status != http.StatusOK {
		t.Errorf("after a restart: %d", status)
	}
	if info, err := os.Stat(file); err != nil || info.Mode().Perm() != 0o640 || info.Size() < 26 {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestAFileFromAnEditorWorksWithAWarning(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	if err := os.WriteFile(file, []byte("\uFEFFchosen-value\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	var log testenv.Buffer
	status := statusWith(t, file, &log, func() string { return "chosen-value" })
	if status != http.StatusOK || !strings.Contains(log.String(), "line break") || strings.Contains(log.String(), "chosen-value") {
		t.Errorf("got %d, and the log:\n%s", status, &log)
	}
}

func TestABadSetupIsRefused(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	refused := func(address, want string) {
		t.Helper()
		options := proxy.Options{Address: address, AuthTokenFile: file}
		if err := proxy.Run(t.Context(), nil, options, slog.New(slog.DiscardHandler)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", address, err, want)
		}
	}
	for _, address := range []string{"", ":0", "0.0.0.0:0", "[::]:0", "127.0.0.1"} {
		refused(address, "only on loopback")
	}
	for _, content := range []string{"", "\n", "two\nlines"} {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		refused("127.0.0.1:0", file)
	}
}
