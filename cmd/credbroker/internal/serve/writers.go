package serve

import (
	"context"
	"log/slog"

	"golang.org/x/sync/errgroup"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/kubewrite"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server"
)

// runWriters returns when ctx ends, or at once if nothing is to be written.
func (f *serveFlags) runWriters(ctx context.Context, r *resolver.Resolver, broker *server.Server, log *slog.Logger) error {
	if !f.kube.WriteStatus && !f.kube.WriteEvents && !f.kube.CreateControllerIdentity {
		return nil
	}
	config, err := cliflags.LoadKubeconfig(f.kube.Kubeconfig)
	if err != nil {
		return err
	}
	writers, running := errgroup.WithContext(ctx)
	if f.kube.WriteStatus {
		writers.Go(func() error { return kubewrite.Ready(running, config, r, r.Config().BrokerNamespace, log) })
	}
	if f.kube.WriteEvents {
		writers.Go(func() error { return kubewrite.Events(running, config, r.Reader().Kinds(), broker.Credentials, log) })
	}
	if f.kube.CreateControllerIdentity {
		writers.Go(func() error { return kubewrite.CreateControllerIdentity(running, config, log) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
