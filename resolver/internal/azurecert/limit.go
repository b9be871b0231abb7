package azurecert

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/retry"
)

// maxDecodingTime includes the wait for a turn.
const maxDecodingTime = 30 * time.Second

// ErrTemporary is in the errors of a file that was not opened in time, and may be later.
var ErrTemporary = errors.New("try again")

var (
	errNoTurn  = fmt.Errorf("was not opened, since its namespace's other certificates have reached the limit on the time for that: use PEM, or %w", ErrTemporary)
	errBusy    = fmt.Errorf("was not opened, since too many other namespaces' certificates are being opened: %w", ErrTemporary)
	errDamaged = errors.New("is damaged: export it again")
)

// A format has limits of its own, so that PEM works while PKCS#12 files are slow.
type format struct {
	turns *limit.Semaphore // by namespace
	// places has one for each file that is being opened, which bounds the child processes.
	places chan struct{}
	// milliseconds gives each namespace a quarter of a CPU, after its first ten seconds.
	milliseconds *limit.Rate[string]
}

var formatPEM, formatPKCS12 = newFormat(), newFormat()

func newFormat() *format {
	return &format{limit.NewSemaphore(1), make(chan struct{}, 8), limit.NewRate[string](250, 10_000)}
}

// open runs decode when it is the namespace's turn. Its context ends after maxDecodingTime.
func (f *format) open(ctx context.Context, namespace string, decode func(context.Context) (Certificate, error)) (_ Certificate, err error) {
	ctx, cancel := context.WithTimeout(ctx, maxDecodingTime)
	defer cancel()
	release, err := f.turns.Acquire(ctx, namespace)
	if err != nil {
		return Certificate{}, errNoTurn
	}
	defer release()
	deadline, _ := ctx.Deadline()
	if wait, ok := f.milliseconds.Reserve(namespace, time.Until(deadline)); !ok || !retry.Sleep(ctx, wait) {
		return Certificate{}, errNoTurn
	}
	select {
	case f.places <- struct{}{}:
		defer func() { <-f.places }()
	case <-ctx.Done():
		return Certificate{}, errBusy
	}
	started := time.Now()
	defer func() {
		f.milliseconds.Spend(namespace, int(time.Since(started).Milliseconds()))
		if recover() != nil {
			err = errDamaged
		}
	}()
	return decode(ctx)
}
