package cliflags

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/kube"
)

// Kube holds the flags that say which cluster to read, and what to write to it.
type Kube struct {
	Kubeconfig               string
	Namespaces               []string
	WriteStatus              bool
	WriteEvents              bool
	CreateControllerIdentity bool
}

// BindReader adds the flags that say which cluster to read.
func (f *Kube) BindReader(flags *pflag.FlagSet) {
	flags.StringVar(&f.Kubeconfig, "kubeconfig", "",
		"kubeconfig `file` (default: the pod's ServiceAccount, then $KUBECONFIG, then ~/.kube/config)")
	flags.StringSliceVar(&f.Namespaces, "watch-namespaces", nil,
		"read only these `namespaces`, for which Roles are enough (default: all)")
}

// BindWriters adds the flags that allow writes to the cluster.
func (f *Kube) BindWriters(flags *pflag.FlagSet) {
	flags.BoolVar(&f.WriteStatus, "write-status", false,
		"have one elected replica write Ready on grants and identities")
	flags.BoolVar(&f.WriteEvents, "write-events", false,
		"write a Kubernetes Event on a credential that starts or stops having a problem")
	flags.BoolVar(&f.CreateControllerIdentity, "aws-create-controller-identity", false,
		"at start, create an AWSClusterControllerIdentity that admits every namespace, if there is none")
}

// OpenReader makes no request. Under --watch-namespaces, Secrets are also read from
// secretNamespaces, which hold the operator's own.
func (f *Kube) OpenReader(kinds resolver.Kinds, maxStaleness time.Duration, log *slog.Logger, secretNamespaces ...string) (*kube.Reader, error) {
	if f.CreateControllerIdentity && kinds.CAPA {
		return nil, errors.New("--aws-create-controller-identity cannot be combined with --aws-identities=capa, whose objects are never written")
	}
	config, err := LoadKubeconfig(f.Kubeconfig)
	if err != nil {
		return nil, err
	}
	RouteKlog(log)
	if kinds.CAPA {
		secretNamespaces = append(secretNamespaces, kinds.CAPASecretNamespace)
	}
	return kube.New(config, kube.Options{
		Kinds: kinds, Namespaces: f.Namespaces, MaxStaleness: maxStaleness, Logger: log,
		SecretNamespaces: slices.DeleteFunc(secretNamespaces, func(name string) bool { return name == "" }),
	})
}

// LoadKubeconfig reads path or, with none, the pod's ServiceAccount and then the
// files that kubectl would.
func LoadKubeconfig(path string) (*rest.Config, error) {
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

// RouteKlog sends the messages of client-go and controller-runtime to log. The logger is not made
// contextual, so klog's own verbosity of 0 still applies: from 8 on it prints whole Secrets.
func RouteKlog(log *slog.Logger) {
	klog.SetLogger(logr.FromSlogHandler(log.Handler()))
	ctrllog.SetLogger(logr.FromSlogHandler(log.Handler()))
}
