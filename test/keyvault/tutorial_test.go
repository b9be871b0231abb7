package keyvault_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/manual"
)

func TestTheCommandsOfTheKeyVaultTutorial(t *testing.T) {
	t.Parallel()
	const page = "tutorials/first-key-vault.md"
	testenv.Program(t, "kubectl")
	testenv.Program(t, "curl")
	home := t.TempDir()
	testenv.NoError(t, os.Mkdir(filepath.Join(home, ".kube"), 0o700))
	testenv.NoError(t, os.Symlink(kubetest.Kubeconfig(t, kubetest.Start(t).Config), filepath.Join(home, ".kube", "config")))
	here := strings.NewReplacer("/tmp/playground", t.TempDir(), "go run ./cmd/credbroker", "exec "+testenv.Binary(t))
	terminal := func(blocks ...string) *testenv.Process {
		script := here.Replace(strings.Join(blocks, ""))
		return testenv.Start(t, []string{"HOME=" + home, "CHECKOUT=" + testenv.Path()}, "sh", "-ec", `cd "$CHECKOUT"; `+script)
	}
	succeed := func(p *testenv.Process) {
		if code := p.Wait(t); code != 0 {
			t.Fatalf("exit code %d:\n%s%s", code, &p.Stdout, &p.Stderr)
		}
	}

	blocks := manual.Blocks(t, page)
	succeed(terminal(blocks[0]))
	dev := terminal(blocks[1])
	dev.Await(t, "Ready")
	second := terminal(blocks[2:]...)
	succeed(second)
	dev.Signal(syscall.SIGINT)
	succeed(dev)

	text := string(testenv.Must(os.ReadFile(testenv.Path("docs", page))))
	for _, shown := range regexp.MustCompile("(?s)```text\n(.*?)```").FindAllStringSubmatch(text, -1) {
		testenv.WantMentions(t, second.Stdout.String(), regexp.MustCompile(` ?… ?|\n`).Split(shown[1], -1)...)
	}
	if logged := dev.Stderr.String(); logged != "" {
		t.Errorf("dev logged a problem:\n%s", logged)
	}
}
