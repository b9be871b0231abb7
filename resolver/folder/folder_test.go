package folder

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	own    = "Secret/a/aso-credential"
	global = "Secret/credbroker-system/aso-controller-settings"
)

// running is a Reader on a folder where namespace a has its own Secret in own.yaml,
// and would otherwise get the global one.
type running struct {
	*Reader
	t   *testing.T
	dir string
}

func run(t *testing.T, test func(running)) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		dir := t.TempDir()
		fx.Write(t, dir, "base.yaml", fx.GrantAll(), fx.Namespace("a"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"))
		fx.Write(t, dir, "own.yaml", fx.AzureSecret("a", fx.NamespaceSecret, "a"))
		reader, err := Open([]string{dir}, Options{MaxStaleness: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		var wg sync.WaitGroup
		defer wg.Wait()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wg.Go(func() { _ = reader.Run(ctx) })
		test(running{reader, t, dir})
	})
}

// expect asserts a source or a reason at every moment of d.
func (r running) expect(want string, d time.Duration) {
	r.t.Helper()
	for end := time.Now().Add(d); !time.Now().After(end); time.Sleep(max(10*time.Millisecond, d/50)) {
		var got string
		if p, err := resolve(r.t, r.Reader, fx.Azure("a", nil)); err != nil {
			got = string(refusal.From(err).Reason)
		} else {
			got = p.Azure().Source
		}
		if got != want {
			r.t.Fatalf("got %s, want %s", got, want)
		}
	}
}

func TestAChangeAppliesByItself(t *testing.T) {
	run(t, func(r running) {
		fx.Write(r.t, r.dir, "own.yaml", fx.Disabled(fx.AzureSecret("a", fx.NamespaceSecret, "a")))
		time.Sleep(time.Second)
		r.expect("CREDENTIAL_DISABLED", 0)
		testenv.NoError(r.t, os.Remove(filepath.Join(r.dir, "own.yaml")))
		time.Sleep(2 * time.Second)
		r.expect(global, 0)
	})
}

func TestABrokenFileKeepsTheLastGoodViewForAWhile(t *testing.T) {
	run(t, func(r running) {
		watch := r.Watchers().New()
		defer watch.Close()
		fx.Write(r.t, r.dir, "own.yaml", "kind: [")
		fx.Write(r.t, r.dir, "base.yaml", fx.Namespace("a")) // not applied either: a change is whole
		r.expect(own, 55*time.Second)
		if _, err := r.View(r.t.Context(), true); err == nil || r.Staleness() < 50*time.Second {
			r.t.Errorf("a consistent view gave %v, after %v", err, r.Staleness())
		}
		<-watch.Changed()
		r.expect("NOT_SYNCED", time.Minute)

		fx.Write(r.t, r.dir, "own.yaml", fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.GrantAll())
		<-watch.Changed()
		r.expect(own, 0)
	})
}

func TestAStopAppliesWhileAnotherFileIsBroken(t *testing.T) {
	secret := fx.AzureSecret("a", fx.NamespaceSecret, "a")
	for name, damage := range map[string]func(path string) error{
		"by its content":  func(path string) error { return os.WriteFile(path, []byte("kind: ["), 0o600) },
		"as a link":       func(path string) error { return os.Symlink("missing", path) },
		"as a named pipe": func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r running) {
				broken := filepath.Join(r.dir, "other.yaml")
				testenv.NoError(r.t, damage(broken))
				fx.Write(r.t, r.dir, "own.yaml", fx.Disabled(secret))
				time.Sleep(time.Second)
				r.expect("CREDENTIAL_DISABLED", 0)
				fx.Write(r.t, r.dir, "own.yaml", secret)
				r.expect("CREDENTIAL_DISABLED", 5*time.Second)
				if r.Staleness() == 0 {
					r.t.Error("the folder no longer counts as broken")
				}
				testenv.NoError(r.t, os.Remove(broken))
				time.Sleep(time.Second)
				r.expect(own, 0)
			})
		})
	}
}

func TestAStopAppliesWhileAnotherFileKeepsChanging(t *testing.T) {
	run(t, func(r running) {
		fx.Write(r.t, r.dir, "own.yaml", fx.Disabled(fx.AzureSecret("a", fx.NamespaceSecret, "a")))
		for i := range 200 {
			fx.Write(r.t, r.dir, "busy.yaml", fx.Namespace("b"), strings.Repeat("#", i))
			time.Sleep(quietPeriod / 2)
		}
		r.expect("CREDENTIAL_DISABLED", 0)
	})
}

func TestAStopInASecondCopyEndsTheTokensOfTheFirst(t *testing.T) {
	run(t, func(r running) {
		before := secretOf(r.t, r.Reader, "a").Life
		stop := fx.Write(r.t, r.dir, "stop.yaml", fx.Disabled(fx.AzureSecret("a", fx.NamespaceSecret, "a")))
		time.Sleep(time.Second)
		r.expect("CREDENTIAL_DISABLED", 0)
		testenv.NoError(r.t, os.Remove(stop))
		if secretOf(r.t, r.Reader, "a").Life == before {
			r.t.Error("it has its old Life again")
		}
	})
}

func TestAStopInTheFirstCopyEndsTheTokensOfTheSecond(t *testing.T) {
	secret := fx.AzureSecret("a", fx.NamespaceSecret, "a")
	run(t, func(r running) {
		before := secretOf(r.t, r.Reader, "a").Life
		fx.Write(r.t, r.dir, "second.yaml", secret)
		time.Sleep(time.Second)
		first := fx.Write(r.t, r.dir, "own.yaml", fx.Disabled(secret))
		time.Sleep(time.Second)
		testenv.NoError(r.t, os.Remove(first))
		if secretOf(r.t, r.Reader, "a").Life == before {
			r.t.Error("it has its old Life again")
		}
	})
}

func TestAFileThatIsBeingRewrittenNeverLooksAbsent(t *testing.T) {
	secret := []byte(fx.AzureSecret("a", fx.NamespaceSecret, "a"))
	t.Run("emptied by a shell", func(t *testing.T) {
		run(t, func(r running) {
			testenv.NoError(r.t, os.Truncate(filepath.Join(r.dir, "own.yaml"), 0))
			r.expect(own, 30*time.Second)
			testenv.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "own.yaml"), secret, 0o600))
			r.expect(own, 2*time.Minute)
		})
	})
	t.Run("removed by an editor", func(t *testing.T) {
		run(t, func(r running) {
			testenv.NoError(r.t, os.Remove(filepath.Join(r.dir, "own.yaml")))
			r.expect(own, 400*time.Millisecond)
			testenv.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "own.yaml"), secret, 0o600))
			r.expect(own, 2*time.Second)
		})
	})
	t.Run("while another loss is being waited out", func(t *testing.T) {
		run(t, func(r running) {
			other := fx.Write(r.t, r.dir, "other.yaml", fx.AzureSecret("b", fx.NamespaceSecret, "b"))
			time.Sleep(time.Second)
			testenv.NoError(r.t, os.Remove(other))
			time.Sleep(400 * time.Millisecond)
			testenv.NoError(r.t, os.Remove(filepath.Join(r.dir, "own.yaml")))
			r.expect(own, 400*time.Millisecond)
		})
	})
	t.Run("with its whole folder", func(t *testing.T) {
		run(t, func(r running) {
			testenv.NoError(r.t, os.RemoveAll(r.dir))
			r.expect(own, 30*time.Second)
		})
	})
}

func TestABusyFileHoldsUpNoRevocation(t *testing.T) {
	run(t, func(r running) {
		testenv.NoError(r.t, os.Remove(filepath.Join(r.dir, "own.yaml")))
		for i := range 20 {
			fx.Write(r.t, r.dir, "status.json", "{}"+strings.Repeat(" ", i))
			time.Sleep(150 * time.Millisecond)
		}
		r.expect(global, 0)
	})
}

func TestAnEmptiedFileOfRolesDoesNotFreeTheirSource(t *testing.T) {
	run(t, func(r running) {
		fx.Write(r.t, r.dir, "jump.yaml", fx.Role("jump", "", "{}"))
		path := fx.Write(r.t, r.dir, "prod.yaml", fx.Role("prod", "Role/jump", "{}"))
		time.Sleep(time.Second)
		testenv.NoError(r.t, os.Truncate(path, 0))
		time.Sleep(5 * time.Second)
		if r.Staleness() == 0 {
			r.t.Error("the empty file was applied")
		}
	})
}

func TestServiceAccountTokensComeFromTheirOwnFiles(t *testing.T) {
	reader, err := Open([]string{t.TempDir()}, Options{ServiceAccountTokens: folderOf(t, map[string]string{"a/aso-workload": "jwt\r\n", "b/aso-workload": ""})})
	if err != nil {
		t.Fatal(err)
	}
	if accounts := namesOf(t, reader, object.KindServiceAccount); len(accounts) != 2 || accounts[0] != "ServiceAccount/a/aso-workload" {
		t.Errorf("the accounts are %v", accounts)
	}
	for namespace, want := range map[string]string{"a": "jwt", "b": string(brokerv1.ReasonNotSynced), "c": string(brokerv1.ReasonCredentialNotFound)} {
		token, err := reader.ServiceAccountToken(t.Context(), &plan.Federation{Namespace: namespace, ServiceAccount: "aso-workload"})
		got := token.Reveal()
		if err != nil {
			got = string(refusal.From(err).Reason)
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", namespace, got, want)
		}
	}
}

func TestRemovingAFileThatIsNotRegularRepairsTheFolder(t *testing.T) {
	run(t, func(r running) {
		pipe := filepath.Join(r.dir, "pipe.yaml")
		testenv.NoError(r.t, syscall.Mkfifo(pipe, 0o600))
		time.Sleep(time.Second)
		if r.Staleness() == 0 {
			r.t.Error("the pipe went unnoticed")
		}
		testenv.NoError(r.t, os.Remove(pipe))
		r.expect(own, 2*time.Minute)
	})
}

func TestAnEmptyFileIsAWarningAndARoleInAWrongGroupAnError(t *testing.T) {
	run(t, func(r running) {
		testenv.NoError(r.t, os.WriteFile(filepath.Join(r.dir, "empty.yaml"), nil, 0o600))
		time.Sleep(time.Second)
		if notes := r.Skipped(); len(notes) != 1 || filepath.Base(notes[0].File) != "empty.yaml" {
			r.t.Errorf("the warnings are %v", notes)
		}
		fx.Write(r.t, r.dir, "role.yaml", strings.Replace(fx.Role("r", "Role/jump", "{}"), "credbroker.dev", "credbroker.io", 1))
		if _, err := Open([]string{r.dir}, Options{}); err == nil || !strings.Contains(err.Error(), "apiVersion must be") {
			r.t.Errorf("got %v", err)
		}
	})
}
