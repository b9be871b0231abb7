// Package compat checks the promises in docs/background/promises.md#compatibility. It runs the programs of the last
// release's manual, and compares what that manual names, and what users stored, with baselines in testdata.
package compat

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

var (
	update = flag.Bool("update", false, "record the baselines, for a release")
	reset  = flag.Bool("reset", false, "with -update, record breaking changes too")
)

func TestMain(m *testing.M) { kubetest.Main(m) }

// A change is how the checkout differs from one baseline.
type change struct {
	breaks []string
	record func() error
}

// verify fails on a break. With -update, it records the baseline.
func (c change) verify(t *testing.T) {
	t.Helper()
	if *update {
		testenv.NoError(t, c.update(*reset))
	} else if len(c.breaks) > 0 {
		t.Errorf("this breaks the promises in docs/background/promises.md#compatibility:\n%s", strings.Join(c.breaks, "\n"))
	}
}

func (c change) update(reset bool) error {
	if len(c.breaks) > 0 && !reset {
		return errors.New("-update records no break without -reset:\n" + strings.Join(c.breaks, "\n"))
	}
	return c.record()
}

// changeFrom compares features with the baseline in a file, which has one a line.
func changeFrom(t *testing.T, file string, features []string) change {
	t.Helper()
	if len(features) == 0 {
		t.Fatalf("found nothing to compare with %s", file)
	}
	c := change{record: func() error { return writeBaseline(file, features) }}
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		c.breaks = []string{"there is no " + file}
	} else {
		c.breaks = breaks(lines(read(t, file)), features)
	}
	return c
}

func writeBaseline(file string, features []string) error {
	sorted := slices.Compact(slices.Sorted(slices.Values(features)))
	return os.WriteFile(file, []byte(strings.Join(sorted, "\n")+"\n"), 0o644)
}

func read(t *testing.T, file string) string {
	t.Helper()
	text, err := os.ReadFile(file)
	testenv.NoError(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n") // Git may convert line endings.
}

// readTree returns the text of each file under dir that has the extension, by relative path.
func readTree(t *testing.T, dir, extension string) map[string]string {
	t.Helper()
	files := map[string]string{}
	testenv.NoError(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, _ fs.DirEntry, err error) error {
		if filepath.Ext(name) == extension {
			files[name] = read(t, filepath.Join(dir, name))
		}
		return err
	}))
	return files
}

func writeTree(t *testing.T, dir string, files map[string]string) string {
	t.Helper()
	for name, text := range files {
		file := filepath.Join(dir, name)
		testenv.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		testenv.NoError(t, os.WriteFile(file, []byte(text), 0o644))
	}
	return dir
}

// output returns what a program prints, and fails the test if the program fails.
func output(t *testing.T, env []string, program string, args ...string) string {
	t.Helper()
	stdout, _, code := testenv.Run(t, env, program, args...)
	if code != 0 {
		t.Fatalf("%s %s: exit code %d\n%s", program, strings.Join(args, " "), code, stdout)
	}
	return stdout
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

func TestUpdateRecordsABreakOnlyWithReset(t *testing.T) {
	for _, c := range []struct {
		name, now string
		reset     bool
		want      string
	}{
		{"an addition", "c\nb\na\n", false, "a\nb\nc\n"},
		{"a break", "a\nc\n", false, "a\nb\n"},
		{"a break with reset", "a\nc\n", true, "a\nc\n"},
	} {
		t.Run(c.name, func(t *testing.T) {
			file := filepath.Join(writeTree(t, t.TempDir(), map[string]string{"api.txt": "a\r\nb\r\n"}), "api.txt")
			err := changeFrom(t, file, lines(c.now)).update(c.reset)
			if got := read(t, file); got != c.want || (err != nil) != (got == "a\nb\n") {
				t.Errorf("the baseline is %q, with error %v; want %q", got, err, c.want)
			}
		})
	}
}

func TestAMissingBaselineIsABreak(t *testing.T) {
	if c := changeFrom(t, filepath.Join(t.TempDir(), "api.txt"), []string{"a"}); len(c.breaks) == 0 {
		t.Error("deleting a baseline would hide every break")
	}
}
