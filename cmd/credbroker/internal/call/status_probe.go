package call

import (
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

// probeReport is each replica's answer. Its JSON is part of the command's contract.
type probeReport struct {
	Replicas []probeResult `json:"replicas"`
}

// probeResult has either Result or Error.
type probeResult struct {
	Address string          `json:"address"`
	Result  *output.Message `json:"result,omitempty"`
	Error   string          `json:"error,omitempty"`
}

func (f *statusFlags) runProbe(ctx context.Context, stdout io.Writer) error {
	if f.problems {
		return errors.New("give --probe or --problems, not both")
	}
	target, err := f.target.Target()
	if err != nil {
		return err
	}
	answers, err := askAll(ctx, &f.replicaFlags, func(ctx context.Context, broker *client.Client) (*brokerv1.ProbeCredentialResponse, error) {
		return broker.ProbeCredential(ctx, &brokerv1.ProbeCredentialRequest{Target: target, Options: f.options.Options()})
	})
	if err != nil {
		return err
	}
	var report probeReport
	var text strings.Builder
	var failed error
	for _, a := range answers {
		result := probeResult{Address: a.address}
		if a.err != nil {
			result.Error, failed = a.err.Error(), output.ErrReported
			text.WriteString(output.Wrap(0, "FAILED on "+a.address) + errorText(result.Error))
		} else {
			result.Result = &output.Message{Message: a.reply}
			text.WriteString(output.Wrap(0, "OK on "+a.address) + output.Wrap(1, describeProbe(a.reply, time.Now())))
		}
		report.Replicas = append(report.Replicas, result)
	}
	if err := f.output.Print(stdout, report, text.String()); err != nil {
		return err
	}
	return failed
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
	answered := slices.IndexFunc(before.replicas, func(r replicaResult) bool { return r.Error == "" })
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
