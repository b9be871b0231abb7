package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/credbroker/credbroker/internal/statuswriter"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/kube"
)

// kubeFlags say which cluster to read, and what to write to it.
type kubeFlags struct {
	kubeconfig               string
	namespaces               []string
	writeStatus              bool
	createControllerIdentity bool
}

func (f *kubeFlags) bindReader(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default: the pod's ServiceAccount, then $KUBECONFIG, then ~/.kube/config)")
	flags.StringSliceVar(&f.namespaces, "watch-namespaces", nil,
		"read only these `namespaces`, for which Roles are enough (default: all)")
}

func (f *kubeFlags) bindWriters(flags *pflag.FlagSet) {
	flags.BoolVar(&f.writeStatus, "write-status", false,
		"have one elected replica write Ready on grants and identities")
	flags.BoolVar(&f.createControllerIdentity, "aws-create-controller-identity", false,
		"at start, create an AWSClusterControllerIdentity that admits every namespace, if there is none")
}

// openReader makes no request. Under --watch-namespaces, Secrets are also read from
// secretNamespaces, which hold the operator's own.
func (f *kubeFlags) openReader(kinds resolver.Kinds, maxStaleness time.Duration, log *slog.Logger, secretNamespaces ...string) (*kube.Reader, error) {
	if f.createControllerIdentity && kinds.CAPA {
		return nil, errors.New("--aws-create-controller-identity cannot be combined with --aws-identities=capa, whose objects are never written")
	}
	config, err := loadKubeconfig(f.kubeconfig)
	if err != nil {
		return nil, err
	}
	routeKlog(log)
	if kinds.CAPA {
		secretNamespaces = append(secretNamespaces, kinds.CAPASecretNamespace)
	}
	return kube.New(config, kube.Options{
		Kinds: kinds, Namespaces: f.namespaces, MaxStaleness: maxStaleness, Logger: log,
		SecretNamespaces: slices.DeleteFunc(secretNamespaces, func(name string) bool { return name == "" }),
	})
}

// runWriters returns when ctx ends, or at once if nothing is to be written.
func (f *kubeFlags) runWriters(ctx context.Context, r *resolver.Resolver, brokerNamespace string, log *slog.Logger) error {
	if !f.writeStatus && !f.createControllerIdentity {
		return nil
	}
	config, err := loadKubeconfig(f.kubeconfig)
	if err != nil {
		return err
	}
	writers, running := errgroup.WithContext(ctx)
	if f.writeStatus {
		writers.Go(func() error { return statuswriter.Run(running, config, r, brokerNamespace, log) })
	}
	if f.createControllerIdentity {
		writers.Go(func() error { return statuswriter.CreateControllerIdentity(running, config, log) })
	}
	if err := writers.Wait(); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// loadKubeconfig reads path or, with none, the pod's ServiceAccount and then the
// files that kubectl would.
func loadKubeconfig(path string) (*rest.Config, error) {
	if path == "" {
		config, err := rest.InClusterConfig()
		if err == nil {
			return config, nil
		}
		// A pod may have no ServiceAccount token mounted, and a kubeconfig instead.
		if !errors.Is(err, rest.ErrNotInCluster) && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("reading the pod's ServiceAccount: %w", err)
		}
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = path, nil
	// Not clientcmd's deferred loader, which would take an empty file to mean the pod's cluster.
	file, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, "", &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster is configured: give --kubeconfig a file with a current context, or run in a pod that has a ServiceAccount token")
	} else if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	return config, nil
}

// routeKlog sends client-go's messages to log. The logger is not made contextual,
// so klog's own verbosity of 0 still applies: from 8 on it prints whole Secrets.
func routeKlog(log *slog.Logger) { klog.SetLogger(logr.FromSlogHandler(log.Handler())) }
