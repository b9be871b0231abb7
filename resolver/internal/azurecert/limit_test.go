package azurecert

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
)

// decodeFor returns the error of a file that takes d to open.
func decodeFor(ctx context.Context, namespace string, d time.Duration) error {
	_, err := formatPKCS12.open(ctx, namespace, func(context.Context) (Certificate, error) {
		time.Sleep(d)
		return Certificate{}, nil
	})
	return err
}

func TestASlowFileHoldsUpOnlyItsNamespace(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		namespace, slow := rand.Text(), make(chan error)
		go func() { slow <- decodeFor(t.Context(), namespace, 2*maxDecodingTime) }()
		time.Sleep(time.Second)
		if err := decodeFor(t.Context(), namespace, 0); !errors.Is(err, ErrTemporary) {
			t.Errorf("a second file of the namespace got %v", err)
		}
		testenv.NoError(t, decodeFor(t.Context(), rand.Text(), 0))
		testenv.NoError(t, <-slow)
	})
}

func TestANamespaceGetsAQuarterOfACPU(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		const files, each = 200, 2 * time.Second
		namespace, started := rand.Text(), time.Now()
		for range files {
			testenv.NoError(t, decodeFor(t.Context(), namespace, each))
		}
		if share := float64(files*each) / float64(time.Since(started)); share < 0.24 || share > 0.27 {
			t.Errorf("it had %.2f of the time", share)
		}
	})
}
