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
	errNoTurn   = fmt.Errorf("was not opened, since its namespace's other certificates have reached the limit on the time for that: use PEM, or %w", ErrTemporary)
	errTimedOut = fmt.Errorf("was not opened within the limit of %v: export it with the default count of rounds, use PEM, or %w", maxDecodingTime, ErrTemporary)
	errDamaged  = errors.New("is damaged: export it again")
)

var (
	decoding = limit.NewSemaphore(1)
	// milliseconds gives each key a quarter of a CPU, after its first ten seconds.
	milliseconds = limit.NewRate[string](250, 10_000)
)

// decodeWithinLimits runs decode when it is key's turn, and gives up after maxDecodingTime or when
// ctx ends. A round count can be hidden in the encrypted part of a file, and the decoder cannot be
// stopped, so its goroutine may outlive the call. Each key has at most one such goroutine.
func decodeWithinLimits(ctx context.Context, key string, decode func() bundle) bundle {
	ctx, cancel := context.WithTimeout(ctx, maxDecodingTime)
	defer cancel()
	release, err := decoding.Acquire(ctx, key)
	if err != nil {
		return bundle{err: errNoTurn}
	}
	deadline, _ := ctx.Deadline()
	wait, ok := milliseconds.Reserve(key, time.Until(deadline))
	if !ok || !retry.Sleep(ctx, wait) {
		release()
		return bundle{err: errNoTurn}
	}

	result := make(chan bundle, 1)
	go func() {
		started, b := time.Now(), bundle{err: errDamaged}
		defer func() {
			_ = recover() // b already says so.
			milliseconds.Spend(key, int(time.Since(started).Milliseconds()))
			release()
			result <- b
		}()
		b = decode()
	}()
	select {
	case b := <-result:
		return b
	case <-ctx.Done():
		return bundle{err: errTimedOut}
	}
}
