package azurecert

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/credbroker/credbroker/internal/secret"
)

// A PKCS#12 file can hide a count of rounds or a huge key in its encrypted part, and a goroutine
// cannot be stopped. So each file is opened in a process of its own: this program, under childName.
const (
	childName     = "credbroker-open-pkcs12"
	childLifetime = 10 * time.Second
	childNiceness = 10
	// maxChildCPU tells a file that is too slow from a machine that is busy. The slowest that tools write need a second.
	maxChildCPU = childLifetime / 2
)

var errTimedOut = fmt.Errorf("was not opened within the limit of %v: use PEM, or %w", childLifetime, ErrTemporary)

type childReply struct {
	PEM, Problem string
	NotAfter     time.Time
}

// The child starts here, so that it works in any program that has the resolver.
func init() {
	if len(os.Args) != 1 || os.Args[0] != childName {
		return
	}
	time.AfterFunc(2*childLifetime, func() { os.Exit(1) }) // in case the parent was killed
	var file pkcs12File
	if gob.NewDecoder(os.Stdin).Decode(&file) != nil {
		os.Exit(1)
	}
	cert, err := file.read().certificate()
	reply := childReply{PEM: cert.PEM.Reveal(), NotAfter: cert.NotAfter}
	if err != nil {
		reply.Problem = err.Error()
	}
	_ = gob.NewEncoder(os.Stdout).Encode(reply) // The parent notices.
	os.Exit(0)
}

func openInChild(ctx context.Context, file pkcs12File, maxCPU time.Duration) (Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, childLifetime)
	defer cancel()
	reply, cpu, err := runChild(ctx, file)
	switch {
	case err != nil && cpu > maxCPU:
		return Certificate{}, errTooMuchWork
	case err != nil && ctx.Err() != nil:
		return Certificate{}, errTimedOut
	case errors.Is(err, fs.ErrPermission), errors.Is(err, fs.ErrNotExist):
		return Certificate{}, errors.New("was not opened, since the broker cannot start a copy of itself: allow that, or use PEM")
	case err != nil:
		return Certificate{}, fmt.Errorf("was not opened, since the process for that failed (%s): use PEM, or %w", err.Error(), ErrTemporary)
	case reply.Problem != "":
		return Certificate{}, errors.New(reply.Problem)
	}
	return Certificate{PEM: secret.New(reply.PEM), NotAfter: reply.NotAfter}, nil
}

// runChild gives the child no environment, and discards its stderr, where a panic could quote the file.
func runChild(ctx context.Context, file pkcs12File) (reply childReply, cpu time.Duration, err error) {
	var input, output bytes.Buffer
	program := "/proc/self/exe" // which is this program even after its file is replaced
	if runtime.GOOS != "linux" {
		program, err = os.Executable()
	}
	if err := errors.Join(err, gob.NewEncoder(&input).Encode(file)); err != nil {
		return reply, 0, err
	}
	child := exec.CommandContext(ctx, program)
	child.Args, child.Env, child.Stdin, child.Stdout = []string{childName}, []string{"GOMAXPROCS=1"}, &input, &output
	if err := child.Start(); err != nil {
		return reply, 0, err
	}
	_ = syscall.Setpriority(syscall.PRIO_PROCESS, child.Process.Pid, childNiceness) // It fails only if the child is already lower, or has ended.
	if err = child.Wait(); err == nil {
		err = gob.NewDecoder(&output).Decode(&reply)
	}
	if child.ProcessState != nil {
		cpu = child.ProcessState.UserTime()
	}
	return reply, cpu, err
}
