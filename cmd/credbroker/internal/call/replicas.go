package call

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/pflag"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

// replicaFlags are the flags of a command that calls every replica.
type replicaFlags struct {
	callFlags
	replicas []string
}

func (f *replicaFlags) bind(flags *pflag.FlagSet) {
	f.callFlags.bind(flags)
	flags.StringSliceVar(&f.replicas, "replicas", nil, "ask these `addresses`, each HOST:PORT (default: every address of --broker's host)")
}

// addresses returns at least one address.
func (f *replicaFlags) addresses(ctx context.Context) ([]string, error) {
	if len(f.replicas) > 0 {
		return slices.Compact(slices.Sorted(slices.Values(f.replicas))), nil
	}
	host, port, err := net.SplitHostPort(f.Broker)
	// The two addresses of localhost are one machine, which may listen on either.
	if err != nil || host == "localhost" || strings.HasPrefix(f.Broker, "unix:") {
		return []string{f.Broker}, nil // Connect says what is wrong with it, if anything.
	}
	if f.timeout <= 0 {
		return nil, errBadTimeout
	}
	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	addresses, err := net.DefaultResolver.LookupHost(ctx, host)
	if err != nil {
		return nil, fmt.Errorf("cannot find the replicas of %s: %w", f.Broker, err)
	}
	for i, address := range addresses {
		addresses[i] = net.JoinHostPort(address, port)
	}
	slices.Sort(addresses)
	return addresses, nil
}

// replicaResult is one replica's answer, or why there is none. Its JSON is part of the command's contract.
type replicaResult struct {
	Address string          `json:"address"`
	Name    string          `json:"name,omitempty"`
	Result  *output.Message `json:"result,omitempty"`
	Error   string          `json:"error,omitempty"`

	credentials []*brokerv1.CredentialStatus
}

func (r replicaResult) answered() bool { return r.Error == "" }
func (r replicaResult) failed() bool   { return r.Error != "" }

// askAll calls do for each replica, all at once. It fails only if it cannot find them.
func (f *replicaFlags) askAll(ctx context.Context, do func(context.Context, *client.Client, *replicaResult) error) ([]replicaResult, error) {
	addresses, err := f.addresses(ctx)
	if err != nil {
		return nil, err
	}
	results := make([]replicaResult, len(addresses))
	var calls sync.WaitGroup
	for i, address := range addresses {
		flags := f.callFlags
		flags.Client, flags.failFast, results[i].Address = f.At(address), len(addresses) > 1, address
		calls.Go(func() {
			if err := flags.call(ctx, func(ctx context.Context, broker *client.Client) error { return do(ctx, broker, &results[i]) }); err != nil {
				results[i] = replicaResult{Address: address, Error: err.Error()}
			}
		})
	}
	calls.Wait()
	return results, nil
}
