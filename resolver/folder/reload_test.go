package folder

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/object"
)

// secretOf returns a namespace's own Secret, as the files have it now.
func secretOf(t *testing.T, r *Reader, namespace string) *object.Object {
	t.Helper()
	view, err := r.View(t.Context(), true)
	testenv.NoError(t, err)
	return testenv.Must(view.Get(t.Context(), object.Key{Kind: object.KindSecret, Namespace: namespace, Name: fx.NamespaceSecret}))
}

func TestAFileThatLostAllItsDocumentsCountsAsEmpty(t *testing.T) {
	for _, content := range []string{"\n", "# decrypting\n", "---\n", "\ufeff", "null\n", "{}\n", "{apiVersion: v1, kind: List, items: []}"} {
		t.Run(fmt.Sprintf("%+q", content), func(t *testing.T) {
			run(t, func(r running) {
				testenv.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "own.yaml"), []byte(content), 0o600))
				r.expect(own, 30*time.Second)
				if r.Staleness() == 0 {
					r.t.Error("the file does not count as broken")
				}
				if notes := testenv.Must(Open([]string{r.dir}, Options{})).Skipped(); len(notes) != 1 {
					r.t.Errorf("at a start, the warnings are %v", notes)
				}
			})
		})
	}
}

func TestOnlyWhatChangedIsParsedAgain(t *testing.T) {
	run(t, func(r running) {
		before := secretOf(r.t, r.Reader, "a")
		fx.Write(r.t, r.dir, "other.yaml", fx.Namespace("b"))
		if secretOf(r.t, r.Reader, "a") != before {
			r.t.Error("an edit of another file replaced the Secret")
		}
		fx.Write(r.t, r.dir, "own.yaml", fx.Namespace("c"), fx.AzureSecret("a", fx.NamespaceSecret, "a"))
		if after := secretOf(r.t, r.Reader, "a"); after == before || after.Secret != before.Secret {
			r.t.Error("after an edit in its own file, want a new object with the same parsed data")
		}
	})
}

func TestAnEditThatKeepsTheSizeAndTheTimeIsSeen(t *testing.T) {
	dir := t.TempDir()
	path := fx.Write(t, dir, "own.yaml", fx.AzureSecret("a", fx.NamespaceSecret, "a"))
	saved := testenv.Must(os.Stat(path)).ModTime()
	r := testenv.Must(Open([]string{dir}, Options{}))

	time.Sleep(quietPeriod) // in real time, which the file system keeps
	testenv.NoError(t, os.WriteFile(path, []byte(fx.Join(fx.AzureSecret("b", fx.NamespaceSecret, "b"))), 0o600))
	testenv.NoError(t, os.Chtimes(path, saved, saved))
	if secretOf(t, r, "b") == nil {
		t.Error("the edit was missed")
	}
}

func TestAFolderThatNeverStopsChangingGoesStaleFromItsFirstChange(t *testing.T) {
	run(t, func(r running) {
		started := time.Now()
		for i := 0; time.Since(started) < 10*time.Second; i++ {
			fx.Write(r.t, r.dir, "busy.yaml", fx.Namespace("b"), strings.Repeat("#", i))
			time.Sleep(quietPeriod / 2)
		}
		if got, want := r.Staleness(), time.Since(started)-2*pollInterval; got < want {
			r.t.Errorf("it is %v stale, want at least %v", got, want)
		}
		time.Sleep(time.Second)
		if got := r.Staleness(); got != 0 {
			r.t.Errorf("once the changes stop, it is %v stale", got)
		}
	})
}

func TestInvalidObjectsAreLoggedOnceAndNotWithoutEnd(t *testing.T) {
	const wantAtMost = 30
	var invalid []string
	for i := range 200 {
		invalid = append(invalid, fx.Role(fmt.Sprint("r", i), "", "{}", "unknown: field"))
	}
	var log strings.Builder
	dir := folderOf(t, map[string]string{"roles.yaml": fx.Join(invalid...)})
	r := testenv.Must(Open([]string{dir}, Options{Logger: slog.New(slog.NewTextHandler(&log, nil))}))
	if lines := strings.Count(log.String(), "\n"); lines > wantAtMost || !strings.Contains(log.String(), "object is invalid") {
		t.Errorf("got %d lines, want at most %d that name invalid objects", lines, wantAtMost)
	}

	log.Reset()
	fx.Write(t, dir, "other.yaml", fx.Namespace("b"))
	secretOf(t, r, "b")
	if strings.Contains(log.String(), "invalid") {
		t.Error("an edit of another file logged them again")
	}
}

func TestAnEmptiedFileDoesNotEnableANamespaceOrFreeAClientID(t *testing.T) {
	for _, manifest := range []string{fx.Disabled(fx.Namespace("b")), fx.SharedIdentity("shared", "{}")} {
		run(t, func(r running) {
			fx.Write(r.t, r.dir, "b.yaml", fx.AzureSecret("b", fx.NamespaceSecret, "b"))
			path := fx.Write(r.t, r.dir, "guard.yaml", manifest)
			time.Sleep(time.Second)
			testenv.NoError(r.t, os.Truncate(path, 0))
			time.Sleep(time.Second)
			if r.Staleness() == 0 {
				r.t.Errorf("it was applied, and held:\n%s", manifest)
			}
		})
	}
}

// While the files change, each reload waits for them. So the time shows how many there were.
func TestConsistentReadsThatWaitTogetherShareOneReload(t *testing.T) {
	run(t, func(r running) {
		testenv.NoError(r.t, os.Symlink("missing", filepath.Join(r.dir, "link")))
		var reads sync.WaitGroup
		started := time.Now()
		for range 1000 {
			reads.Go(func() {
				if _, err := r.View(r.t.Context(), true); err == nil {
					r.t.Error("a broken folder gave a consistent view")
				}
			})
		}
		reads.Wait()
		if reloads := time.Since(started) / quietPeriod; reloads == 0 || reloads > 10 {
			r.t.Errorf("1,000 reads took the time of %d reloads", reloads)
		}
	})
}
