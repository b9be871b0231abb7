package dev

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/reconciler/keyvault"
)

const (
	// vaultNamespace is the only namespace that is reconciled, so that a cluster's real KeyVaults are left alone.
	vaultNamespace = "credbroker-dev"
	// The simulated Azure has this resource group, in the subscription of the example global credential.
	vaultSubscription, vaultGroup = "10000000-0000-0000-0000-000000000004", "demo"
	vaultSyncPeriod               = 5 * time.Second
)

// runReconciler runs the Key Vault reconciler on the simulated Azure until ctx ends.
// It calls started once it has reached the cluster.
func runReconciler(ctx context.Context, kubeconfig string, box *sandbox.Sandbox, files client.Options, log *slog.Logger, started func() error) error {
	cliflags.RouteKlog(log)
	config, err := cliflags.LoadKubeconfig(kubeconfig)
	if err != nil {
		return err
	}
	mgr, err := keyvault.NewManager(config, manager.Options{
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{vaultNamespace: {}}},
		Metrics: metricsserver.Options{BindAddress: "0"},
	})
	if err != nil {
		return err
	}
	broker, err := client.New(box.Address, files)
	if err != nil {
		return err
	}
	defer broker.Close()

	// The broker reads its folder and not the cluster, so it needs the Namespace too.
	const file = vaultNamespace + ".yaml"
	if _, err = os.Stat(filepath.Join(box.Manifests, file)); errors.Is(err, fs.ErrNotExist) { // Otherwise it may have been edited.
		err = box.Apply(file, "{apiVersion: v1, kind: Namespace, metadata: {name: "+vaultNamespace+"}}\n")
	}
	if err != nil {
		return err
	}
	box.Cloud.ARM.AddGroup(vaultSubscription, vaultGroup)
	if err := keyvault.Setup(mgr, broker, keyvault.Options{ClusterName: "dev", SyncPeriod: vaultSyncPeriod, HTTPClient: box.Endpoints.Client}); err != nil {
		return err
	}
	if err := started(); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
