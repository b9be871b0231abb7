// Package keyvault keeps Azure Key Vaults as their KeyVault objects describe
// them, with no credential but the broker's tokens.
//
// Each reconcile reads Azure again and asks one pure function, vault.Decide, what to
// do. Whatever must be remembered is on the object or in the vault's tags, so
// the process can end at any point. A purge or a delete never relies on an error,
// a cache or an earlier read of Azure. Only the token may come from an earlier
// reconcile, when a namespace is deleted together with its Secret.
package keyvault

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/kubelist"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/kubecache"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
)

// One namespace's share of the workers can fill a subscription's rate limit at
// ARM's latency, and leaves the rest free if its every call hangs.
const workers, workersPerNamespace = 128, 24

// Reconciling an object takes many times its size in memory, so only a few workers take large ones.
const largeObjectBytes, largeWorkers, largeWorkersPerNamespace = 64 << 10, 3, 1

// Options configure the reconciler.
type Options struct {
	// ClusterName goes into each vault's owner tag, and keeps clusters that share a
	// subscription apart. Empty means the UID of the Namespace kube-system.
	ClusterName string
	// DefaultReconcilePolicy applies where neither a KeyVault nor its Namespace has one:
	// "manage", "skip" or "detach-on-delete". Empty means "manage".
	DefaultReconcilePolicy string
	// SyncPeriod is the longest that a vault goes unchecked. Zero means 5 minutes.
	SyncPeriod time.Duration
	// HTTPClient calls ARM. Nil means one that follows HTTPS_PROXY and NO_PROXY.
	HTTPClient *http.Client
}

// NewManager is manager.New for a manager that runs only this reconciler. Its cache
// keeps little of a large object, lists again after a restore of etcd, and starts
// even if some of Cache.DefaultNamespaces may not be read. It replaces the options'
// Cache.DefaultTransform, Cache.HTTPClient and Cache.NewInformer. A nil Scheme means the types that Setup needs.
func NewManager(config *rest.Config, options manager.Options) (manager.Manager, error) {
	if options.Scheme == nil {
		options.Scheme = runtime.NewScheme()
		if err := errors.Join(corev1.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
			return nil, err
		}
	}
	config = rest.CopyConfig(config)
	config.Wrap(kubelist.Transport)
	options.Cache.HTTPClient = nil // Only config's transport bounds a page.
	kubecache.Configure(&options.Cache, forbiddenWatches)
	return manager.New(config, options)
}

// Setup adds the reconciler to a manager whose scheme has the core types and v1alpha1.
// Any manager works, but only one from NewManager bounds the memory that a tenant can use.
func Setup(mgr manager.Manager, broker *client.Client, options Options) error {
	options.DefaultReconcilePolicy = cmp.Or(options.DefaultReconcilePolicy, policyManage)
	options.SyncPeriod = cmp.Or(options.SyncPeriod, 5*time.Minute)
	options.HTTPClient = cmp.Or(options.HTTPClient, newHTTPClient())
	if !slices.Contains(policies, options.DefaultReconcilePolicy) {
		return fmt.Errorf("the default reconcile policy %q must be one of %s", options.DefaultReconcilePolicy, strings.Join(policies, ", "))
	}
	if options.SyncPeriod < 0 {
		return fmt.Errorf("the sync period %v is negative", options.SyncPeriod)
	}
	name, err := clusterName(mgr.GetAPIReader(), options.ClusterName)
	if err != nil {
		return err
	}
	if _, err := mgr.GetRESTMapper().RESTMapping(ourGroupKind.GroupKind(), ourGroupKind.Version); err != nil {
		return fmt.Errorf("looking for the credbroker.dev CRDs: %w", err)
	}
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &v1alpha1.KeyVault{}, ownerIndex, ownerName); err != nil {
		return err
	}
	startCounters()
	namespaces := throttle.NewNamespaces()
	recorder := namespaces.Recorder(mgr.GetEventRecorder("credbroker-keyvault"))
	r := &reconciler{
		options:     options,
		clusterName: name,
		cluster:     cluster{client: mgr.GetClient(), apiServer: namespaces.Reader(mgr.GetAPIReader()), inputs: namespaces.LimitedReader(mgr.GetAPIReader())},
		events:      recorder,
		kit:         kit.New(broker, mgr.GetClient(), recorder),
		namespaces:  namespaces,
		budgets:     throttle.NewBudgets(throttledTotal.Inc),

		workers:         limit.NewSemaphore(workersPerNamespace),
		largeWorkers:    limit.NewSemaphore(largeWorkersPerNamespace),
		allLargeWorkers: limit.NewSemaphore(largeWorkers),
		vaultLocks:      limit.NewSemaphore(1),
		recoveries:      cache.NewExpiring(),
	}

	groupChanged := builder.WithPredicates(predicate.Or[kube.Object](predicate.AnnotationChangedPredicate{}, predicate.GenerationChangedPredicate{}))
	inGroup, inNamespace := handler.EnqueueRequestsFromMapFunc(r.vaultsInGroup), handler.EnqueueRequestsFromMapFunc(r.vaultsInNamespace)
	b := builder.ControllerManagedBy(mgr).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers}).
		For(&v1alpha1.KeyVault{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: changedByOthers})).
		Watches(&v1alpha1.AzureResourceGroup{}, inGroup, groupChanged).
		Watches(&corev1.Namespace{}, inNamespace, builder.WithPredicates(predicate.Funcs{UpdateFunc: namespaceChanged}))

	switch kind, err := storedASOGroupKind(mgr.GetRESTMapper()); {
	case err == nil:
		group := &metav1.PartialObjectMetadata{}
		group.SetGroupVersionKind(kind)
		b = b.WatchesMetadata(group, inGroup, groupChanged)
	case !meta.IsNoMatchError(err):
		return fmt.Errorf("looking for Azure Service Operator's ResourceGroup: %w", err)
	}
	return b.Complete(r)
}

// clusterName returns the given name if it is valid, and for none a name that no other cluster has.
func clusterName(apiServer kube.Reader, given string) (string, error) {
	if len(validation.IsValidLabelValue(given)) > 0 {
		return "", fmt.Errorf("the cluster name %q must be at most 63 letters, digits, '-', '_' or '.', with a letter or digit at each end", given)
	}
	if given != "" {
		return given, nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	var system corev1.Namespace
	if err := apiServer.Get(ctx, kube.ObjectKey{Name: metav1.NamespaceSystem}, &system); err != nil {
		return "", fmt.Errorf("reading the Namespace kube-system, whose UID is the default cluster name: %w", err)
	}
	return string(system.UID), nil
}
