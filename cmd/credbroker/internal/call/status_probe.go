package call

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/statusclient"
)

func (f *statusFlags) runProbe(ctx context.Context, stdout io.Writer) error {
	if f.problems {
		return errors.New("give --probe or --problems, not both")
	}
	target, err := f.target.Target()
	if err != nil {
		return err
	}
	replicas, err := f.askAll(ctx, func(ctx context.Context, broker *client.Client, r *replicaResult) error {
		reply, err := broker.ProbeCredential(ctx, &brokerv1.ProbeCredentialRequest{Target: target, Options: f.options.Options()})
		r.Result = &output.Message{Message: reply}
		return err
	})
	if err != nil {
		return err
	}
	var text strings.Builder
	var failed error
	for _, r := range replicas {
		if r.failed() {
			failed = output.ErrReported
			text.WriteString(output.Wrap(0, "FAILED on "+r.Address) + errorText(r.Error))
		} else {
			text.WriteString(output.Wrap(0, "OK on "+r.Address) + output.Wrap(1, describeProbe(r.Result.Message.(*brokerv1.ProbeCredentialResponse), time.Now())))
		}
	}
	return cmp.Or(f.output.Print(stdout, statusReport{Replicas: replicas}, text.String()), failed)
}

func describeProbe(reply *brokerv1.ProbeCredentialResponse, now time.Time) string {
	text := reply.GetIdentity().GetSource() + " was accepted by the cloud " + relative(reply.GetFetchedAt(), now)
	if expires := reply.GetTokenExpiresAt(); expires != nil {
		text += ", and the token expires " + relative(expires, now)
	}
	return text
}

const progressInterval = 5 * time.Second

// probeAll probes what is listed, on one replica. It then lists again, since the broker knows which
// link of a chain was at fault.
func (f *statusFlags) probeAll(ctx context.Context, stderr io.Writer, namespace string, before listing) (listing, error) {
	answered := slices.IndexFunc(before.replicas, replicaResult.answered)
	replica := f.callFlags
	replica.Client = f.At(before.replicas[answered].Address)
	broker, err := replica.Connect(nil)
	if err != nil {
		return listing{}, err
	}
	defer broker.Close()

	wanted := slices.DeleteFunc(slices.Clone(before.credentials), func(c *brokerv1.CredentialStatus) bool { return !statusclient.CanProbe(c) })
	fmt.Fprintf(stderr, "Probing %d credentials, and skipping %d that are disabled or that this caller cannot probe\n", len(wanted), len(before.credentials)-len(wanted))
	shown := time.Now()
	failures, err := statusclient.ProbeAll(ctx, broker, wanted, f.timeout, func(done, failed int) {
		if done == len(wanted) || time.Since(shown) >= progressInterval {
			fmt.Fprintf(stderr, "Probed %d of %d: %d failed\n", done, len(wanted), failed)
			shown = time.Now()
		}
	})
	if err != nil {
		return listing{}, fmt.Errorf("the probes did not finish: %w", replica.describe(err))
	}
	after, err := f.list(ctx, namespace)
	failures.Mark(after.credentials)
	return after, err
}
