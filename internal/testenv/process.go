package testenv

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience is how long a test waits for what should take a moment. It is long
// because machines are shared, and no test asserts speed.
const patience = 90 * time.Second

// Environ returns the environment for a child process: this one without any
// cloud, cluster or proxy settings, with metadata lookups off, and with extra.
func Environ(extra ...string) []string {
	foreign := regexp.MustCompile(`(?i)^(AWS_|AZURE_|IDENTITY_|MSI_|IMDS_|CREDBROKER_|KUBE|OTEL_|(https?|all)_proxy=)`)
	env := []string{
		"AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull,
		"AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
	for _, entry := range os.Environ() {
		if !foreign.MatchString(entry) {
			env = append(env, entry)
		}
	}
	return append(env, extra...)
}

// Run runs a program to its end in Environ(env...).
func Run(t testing.TB, env []string, program string, args ...string) (stdout, stderr string, exitCode int) {
	t.Helper()
	p := Start(t, env, program, args...)
	exitCode = p.Wait(t)
	return p.Stdout.String(), p.Stderr.String(), exitCode
}

// Process is a running program. It is stopped when its test ends.
type Process struct {
	Stdout, Stderr Buffer

	cmd  *exec.Cmd
	done chan struct{}
}

// Start starts a program in Environ(env...). If the test fails, the end of the
// program's stderr is logged.
func Start(t testing.TB, env []string, program string, args ...string) *Process {
	t.Helper()
	p := &Process{cmd: exec.Command(program, args...), done: make(chan struct{})}
	p.cmd.Env, p.cmd.Stdout, p.cmd.Stderr = Environ(env...), &p.Stdout, &p.Stderr
	p.cmd.WaitDelay = time.Second
	if err := p.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		defer close(p.done)
		_ = p.cmd.Wait() // Wait reports the exit code.
	}()
	t.Cleanup(func() {
		p.Signal(syscall.SIGTERM)
		select {
		case <-p.done:
		case <-time.After(15 * time.Second):
			p.Signal(syscall.SIGKILL)
			<-p.done
		}
		if log := p.Stderr.String(); t.Failed() && log != "" {
			t.Logf("stderr of %s %s:\n%s", program, strings.Join(args, " "), log[max(0, len(log)-4000):])
		}
	})
	return p
}

// PID returns the process ID.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends sig, unless the process has ended.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Wait waits for the process to end, and returns its exit code.
func (p *Process) Wait(t testing.TB) int {
	t.Helper()
	select {
	case <-p.done:
	case <-time.After(5 * patience):
		t.Fatalf("%s did not end", p.cmd.Path)
	}
	return p.cmd.ProcessState.ExitCode()
}

// Await waits until stdout or stderr matches pattern, and returns the match and
// its groups. It fails at once if the process ends first.
func (p *Process) Await(t testing.TB, pattern string) []string {
	t.Helper()
	re := regexp.MustCompile(pattern)
	var match []string
	Eventually(t, func() error {
		ended := p.ended()
		if match = re.FindStringSubmatch(p.Stdout.String() + p.Stderr.String()); match != nil {
			return nil
		}
		if ended {
			t.Fatalf("%s ended without printing %q", p.cmd.Path, pattern)
		}
		return errors.New("nothing matches " + pattern)
	})
	return match
}

func (p *Process) ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Buffer collects output, and may be read while it is being written.
type Buffer struct {
	mu  sync.Mutex // guards buf
	buf bytes.Buffer
}

func (b *Buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.Write(p)
}

func (b *Buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buf.String()
}
