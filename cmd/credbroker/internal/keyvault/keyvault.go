// Package keyvault is the keyvault command, which runs the Key Vault reconciler.
package keyvault

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/httpserve"
	"github.com/credbroker/credbroker/reconciler/keyvault"
	"github.com/credbroker/credbroker/resolver"
)

type keyVaultFlags struct {
	client         cliflags.Client
	cluster        cliflags.Kube
	log            cliflags.Log
	options        keyvault.Options
	opsListen      string
	leaderElect    bool
	leaseNamespace string
}

// NewCommand returns the keyvault command.
func NewCommand() *cobra.Command {
	var f keyVaultFlags
	cmd := &cobra.Command{
		Use:   "keyvault",
		Short: "Keep Azure Key Vaults as their KeyVault objects describe them",
		Long: `Keep Azure Key Vaults as their KeyVault objects describe them: create, recover,
update and delete them, and purge a predecessor where every guard allows it.

It gets its tokens from the broker, and needs no right to read Secrets.`,
		Example: `  credbroker keyvault --broker credbroker.credbroker-system:8443 \
    --ca ca.crt --cert keyvault.crt --key keyvault.key \
    --cluster-name prod-west --leader-elect --ops-listen :8080`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return f.run(cmd.Context(), cmd.ErrOrStderr()) },
	}
	flags := cmd.Flags()
	f.client.Bind(flags)
	f.log.Bind(flags)
	f.cluster.BindReader(flags)
	flags.DurationVar(&f.options.SyncPeriod, "sync-period", 5*time.Minute, "how often to check each vault for drift or deletion")
	flags.StringVar(&f.options.ClusterName, "cluster-name", "", "this cluster's `name` in each vault's owner tag; changing it disowns them (default: kube-system's UID)")
	flags.StringVar(&f.options.DefaultReconcilePolicy, "default-reconcile-policy", "manage", "the `policy` where neither a KeyVault nor its Namespace has one: manage, skip or detach-on-delete")
	flags.StringVar(&f.opsListen, "ops-listen", "", "serve /healthz, /readyz and /metrics on this `HOST:PORT`")
	flags.BoolVar(&f.leaderElect, "leader-elect", false, "work only while holding the Lease credbroker-keyvault, so that replicas can stand by")
	flags.StringVar(&f.leaseNamespace, "leader-elect-namespace", "", "the Lease's `namespace` (default: the pod's own, or credbroker-system)")
	return cmd
}

func (f *keyVaultFlags) run(ctx context.Context, stderr io.Writer) error {
	if f.options.SyncPeriod <= 0 {
		return errors.New("--sync-period must be positive")
	}
	log := f.log.Logger(stderr)
	cliflags.RouteKlog(log)

	broker, err := f.client.Connect(log)
	if err != nil {
		return err
	}
	defer broker.Close()
	mgr, err := f.newManager()
	if err != nil {
		return err
	}
	if err := keyvault.Setup(mgr, broker, f.options); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (f *keyVaultFlags) newManager() (manager.Manager, error) {
	config, err := cliflags.LoadKubeconfig(f.cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // The API server's own fairness is a better limit.
	if inPod := os.Getenv("KUBERNETES_SERVICE_HOST") != ""; f.leaseNamespace == "" && !inPod {
		f.leaseNamespace = resolver.DefaultBrokerNamespace
	}

	options := manager.Options{
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(f.opsListen, "0")},
		LeaderElection:                f.leaderElect,
		LeaderElectionID:              "credbroker-keyvault",
		LeaderElectionNamespace:       f.leaseNamespace,
		LeaderElectionReleaseOnCancel: true,
	}
	if len(f.cluster.Namespaces) > 0 {
		options.Cache.DefaultNamespaces = map[string]cache.Config{}
	}
	for _, namespace := range f.cluster.Namespaces {
		options.Cache.DefaultNamespaces[namespace] = cache.Config{}
	}
	mgr, err := keyvault.NewManager(config, options)
	if err != nil {
		return nil, err
	}
	return mgr, errors.Join(
		mgr.AddMetricsServerExtraHandler("/healthz", httpserve.Probe(nil)),
		mgr.AddMetricsServerExtraHandler("/readyz", keyVaultsSynced(mgr.GetCache())),
	)
}

// keyVaultsSynced answers 200 once the KeyVaults can be watched, also on a replica that stands by.
func keyVaultsSynced(informers cache.Cache) http.HandlerFunc {
	return httpserve.Probe(func(ctx context.Context) error {
		informer, err := informers.GetInformer(ctx, &v1alpha1.KeyVault{}, cache.BlockUntilSynced(false))
		if err != nil || !informer.HasSynced() {
			return errors.New("KeyVaults are not synced")
		}
		return nil
	})
}
