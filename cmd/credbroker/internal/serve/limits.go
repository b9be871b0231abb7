package serve

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/credbroker/credbroker/server"
)

// limitFlags bound what callers can make the broker do.
type limitFlags struct{ server.Limits }

func (f *limitFlags) bind(flags *pflag.FlagSet) {
	usual := server.DefaultLimits()
	flags.IntVar(&f.CacheEntries, "cache-entries", usual.CacheEntries, "how many tokens to keep")
	flags.Float64Var(&f.FetchRate, "caller-fetch-rate", usual.FetchRate, "calls to a cloud that a caller may cause each second, for one namespace")
	flags.Float64Var(&f.ConsistentReadRate, "caller-consistent-read-rate", usual.ConsistentReadRate, "consistent reads that a caller may make each second, for one namespace; four times as many for all")
	flags.Float64Var(&f.RequestRate, "caller-request-rate", usual.RequestRate, "requests of any sort that a caller may make each second (default: no limit)")
	flags.IntVar(&f.Streams, "caller-streams", usual.Streams, "streams of any kind that a caller may have open; about twice as many for all callers")
	flags.Float64Var(&f.PodRequestRate, "pod-request-rate", usual.PodRequestRate, "tokens that a caller that is a pod may get each second for one namespace")
	flags.IntVar(&f.Connections, "max-connections", usual.Connections, "connections that callers may have; half as many for one caller")
	flags.DurationVar(&f.ConnectionAge, "max-connection-age", usual.ConnectionAge, "when a connection is asked to move, and to prove its certificate again")
}

func (f *limitFlags) validate() error {
	var errs []error
	require := func(flag string, ok bool) {
		if !ok {
			errs = append(errs, fmt.Errorf("--%s must be positive", flag))
		}
	}
	require("cache-entries", f.CacheEntries > 0)
	require("caller-fetch-rate", f.FetchRate > 0)
	require("caller-consistent-read-rate", f.ConsistentReadRate > 0)
	require("caller-request-rate", f.RequestRate >= 0)
	require("caller-streams", f.Streams > 0)
	require("pod-request-rate", f.PodRequestRate > 0)
	require("max-connections", f.Connections > 0)
	require("max-connection-age", f.ConnectionAge > 0)
	return errors.Join(errs...)
}
