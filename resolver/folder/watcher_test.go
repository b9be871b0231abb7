//go:build linux

package folder

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/object"
)

func TestEachUsualChangeEndsThePause(t *testing.T) {
	const manyFiles = 100_000
	dir, outside := t.TempDir(), t.TempDir()
	testenv.NoError(t, os.Mkdir(filepath.Join(dir, "teams"), 0o700))
	testenv.NoError(t, os.Symlink(fx.Write(t, outside, "linked.yaml", fx.Namespace("a")), filepath.Join(dir, "linked.yaml")))
	current := filepath.Join(t.TempDir(), "current")
	testenv.NoError(t, os.Symlink(dir, current))
	for name, change := range map[string]func(){
		"a new file":            func() { fx.Write(t, dir, "new.yaml", fx.Namespace("b")) },
		"a file in a subfolder": func() { fx.Write(t, filepath.Join(dir, "teams"), "new.yaml", fx.Namespace("c")) },
		"the target of a link":  func() { fx.Write(t, outside, "linked.yaml", fx.Namespace("d")) },
		"a link to the folder": func() {
			testenv.NoError(t, errors.Join(os.Symlink(dir, current+".new"), os.Rename(current+".new", current)))
		},
		"a kubelet's new ..data": func() { testenv.NoError(t, os.Symlink(outside, filepath.Join(dir, "..data"))) },
	} {
		var w watcher
		testenv.Must(scan([]string{current}, &Options{}, w.begin(manyFiles)))
		change()
		ctx, cancel := context.WithTimeout(t.Context(), maxWatchedPause*2/3)
		if w.pause(ctx, manyFiles); !w.complete || ctx.Err() != nil {
			t.Errorf("%s was not noticed", name)
		}
		cancel()
		w.close()
	}
}

// A write through a hard link in another folder causes no event.
func TestAChangeWithNoEventStillAppliesInALargeFolder(t *testing.T) {
	dir, hardLink := t.TempDir(), filepath.Join(t.TempDir(), "own.yaml")
	for i := range int(maxUnwatchedPause/pausePerFile) + 100 {
		testenv.NoError(t, os.WriteFile(filepath.Join(dir, fmt.Sprint(i, ".yaml")), []byte(fx.Namespace(fmt.Sprint("team-", i))), 0o600))
	}
	testenv.NoError(t, os.Link(fx.Write(t, dir, "own.yaml", fx.Namespace("a")), hardLink))
	r := testenv.Must(Open([]string{dir}, Options{}))
	var wg sync.WaitGroup
	t.Cleanup(wg.Wait)
	wg.Go(func() { _ = r.Run(t.Context()) })
	time.Sleep(2 * pollInterval) // so that the first scan is over

	testenv.NoError(t, os.WriteFile(hardLink, []byte(fx.Disabled(fx.Namespace("a"))), 0o600))
	testenv.Eventually(t, func() error {
		if !r.state.Load().get(object.Key{Kind: object.KindNamespace, Name: "a"}).Disabled {
			return errors.New("the namespace is not disabled")
		}
		return nil
	})
}
