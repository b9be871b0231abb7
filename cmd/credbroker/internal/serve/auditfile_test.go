package serve

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

func open(t *testing.T) (path string, file *auditFile, log *testenv.Buffer) {
	path, log = filepath.Join(t.TempDir(), "audit.log"), &testenv.Buffer{}
	return path, testenv.Must(openAuditFile(path, slog.New(slog.NewTextHandler(log, nil)))), log
}

func TestTheNextLineGoesToTheFileAtThePath(t *testing.T) {
	for name, row := range map[string]struct {
		rotate func(path string) error
		warns  bool
	}{
		"renamed": {rotate: func(path string) error { return os.Rename(path, path+".1") }},
		"deleted": {rotate: os.Remove},
		"replaced": {rotate: func(path string) error {
			testenv.NoError(t, os.WriteFile(path+".new", nil, 0o600))
			return os.Rename(path+".new", path)
		}},
		"truncated": {rotate: func(path string) error { return os.Truncate(path, 0) }, warns: true},
	} {
		path, file, log := open(t)
		testenv.Must(fmt.Fprintln(file, "first"))
		testenv.Must(fmt.Fprintln(file, "second"))
		testenv.NoError(t, row.rotate(path))
		testenv.Must(fmt.Fprintln(file, "third"))
		if got := string(testenv.Must(os.ReadFile(path))); got != "third\n" || strings.Contains(log.String(), "truncated") != row.warns {
			t.Errorf("%s: the file has %q, and the log %q", name, got, log)
		}
	}
}

func TestWritesFailWhileThePathCannotBeOpened(t *testing.T) {
	path, file, _ := open(t)
	testenv.NoError(t, os.RemoveAll(filepath.Dir(path)))
	if _, err := fmt.Fprintln(file, "lost"); err == nil {
		t.Error("a line went to a deleted file")
	}
	testenv.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
	testenv.Must(fmt.Fprintln(file, "kept"))
}

func TestEachLineIsInOneFileAfterRotationsDuringWrites(t *testing.T) {
	const lines, rotations = 5000, 50
	path, file, _ := open(t)
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range lines {
			testenv.Must(fmt.Fprintln(file, i))
		}
	})
	for i := range rotations {
		testenv.NoError(t, os.Rename(path, fmt.Sprint(path, ".", i)))
		testenv.NoError(t, file.Reopen())
	}
	writer.Wait()
	found := 0
	for _, name := range testenv.Must(filepath.Glob(path + "*")) {
		found += strings.Count(string(testenv.Must(os.ReadFile(name))), "\n")
	}
	if found != lines {
		t.Errorf("found %d of %d lines", found, lines)
	}
}
