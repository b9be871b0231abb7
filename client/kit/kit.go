// Package kit gets cloud credentials from the broker for a controller-runtime reconciler. Given the
// object being reconciled, the kit asks for that object's credential and returns what an SDK client
// needs.
//
// The kit first records the credential's subscription or account in an annotation on the object. If
// the credential later points elsewhere, the broker refuses it, so the reconciler cannot create a
// second copy of the object's resources.
//
// A reconciler that uses it needs patch on its own kind, and create and patch on
// events.k8s.io. It needs no right to Secrets or identities.
package kit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/events"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

const (
	// brokerTimeout is how long a worker waits for a broker that is down.
	brokerTimeout = 15 * time.Second
	// configTimeout replaces it if there is a configuration to fall back on.
	configTimeout = 2 * time.Second
	// eventTTL is how long Kubernetes keeps an event by default.
	eventTTL = time.Hour
	// A client configuration is asked for again as often as a token must be, and
	// cached for as long as a token could serve as a fallback.
	configRefresh, configTTL = 5 * time.Minute, 24 * time.Hour
	// Tenants choose the keys of both caches. Losing an entry costs one more call or event.
	maxConfigs, maxLastSources = 10_000, 100_000
)

// Kit serves any number of reconcilers and kinds at once.
//
// Its methods block for up to 15 s while the broker is down, or 4 s if there is a
// fallback token.
//
// They may patch the object, and then overwrite it with the API server's
// reply. Call them before changing anything on it. If it is out of date, the
// error is a conflict.
type Kit struct {
	broker *client.Client
	kube   kube.Client
	events events.EventRecorder

	lastSource *cache.LRUExpireCache // an object's UID to the source in its last event
	configs    *cache.LRUExpireCache // configKey to cachedConfig
}

// New returns a kit, usually with a manager's client and event recorder. With a nil
// recorder it emits no events.
func New(broker *client.Client, objects kube.Client, recorder events.EventRecorder) *Kit {
	return &Kit{
		broker: broker, kube: objects, events: recorder,
		lastSource: cache.NewLRUExpireCache(maxLastSources), configs: cache.NewLRUExpireCache(maxConfigs),
	}
}

// brokerReply is a target's token and its client configuration.
type brokerReply struct {
	token  *client.Token
	config *brokerv1.GetClientConfigResponse
}

// request fills in the target's namespace and object, and calls the broker.
func (k *Kit) request(ctx context.Context, object kube.Object, target *brokerv1.Target, options *brokerv1.TokenOptions) (brokerReply, error) {
	kind, err := k.kube.GroupVersionKindFor(object)
	if err != nil {
		return brokerReply{}, err
	}
	target.Namespace, target.Object = object.GetNamespace(), kind.Kind+"/"+object.GetName()

	ctx, cancel := context.WithTimeout(ctx, brokerTimeout)
	defer cancel()
	token, err := k.broker.Token(ctx, target, options)
	if err != nil {
		return brokerReply{}, err
	}
	config, err := k.config(ctx, target, token.Identity)
	return brokerReply{token, config}, err
}

type configKey struct{ source, subscription, account, region string }

type cachedConfig struct {
	config    *brokerv1.GetClientConfigResponse
	refreshAt time.Time
}

// config saves a second call on each reconcile, and lets a fallback token be
// used during an outage.
func (k *Kit) config(ctx context.Context, target *brokerv1.Target, identity *brokerv1.Identity) (*brokerv1.GetClientConfigResponse, error) {
	key := configKey{identity.GetSource(), identity.GetSubscriptionId(), identity.GetAccountId(), target.GetAws().GetRegion()}
	entry, _ := k.configs.Get(key)
	cached, found := entry.(cachedConfig)
	if found && time.Now().Before(cached.refreshAt) {
		return cached.config, nil
	}
	if found {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, configTimeout)
		defer cancel()
	}
	config, err := k.broker.ClientConfig(ctx, target)
	if failure, ok := errors.AsType[*client.Error](err); ok && found && !failure.Refused() {
		config, err = cached.config, nil
	}
	// A reply for another source means that the choice changed between the two calls.
	if err == nil && config.GetIdentity().GetSource() == key.source {
		k.configs.Add(key, cachedConfig{config, time.Now().Add(configRefresh)}, configTTL)
	}
	return config, err
}

// annotate sets annotations, and removes those whose value is empty.
func (k *Kit) annotate(ctx context.Context, object kube.Object, values map[string]string) error {
	annotations := map[string]string{}
	maps.Copy(annotations, object.GetAnnotations())
	for name, value := range values {
		annotations[name] = value
		if value == "" {
			delete(annotations, name)
		}
	}
	before := object.GetAnnotations()
	if maps.Equal(annotations, before) {
		return nil
	}
	patch := kube.MergeFromWithOptions(object.DeepCopyObject().(kube.Object), kube.MergeFromWithOptimisticLock{})
	object.SetAnnotations(annotations)
	if err := k.kube.Patch(ctx, object, patch); err != nil {
		object.SetAnnotations(before)
		return fmt.Errorf("recording the credential: %w", err)
	}
	return nil
}

// recordEvent emits CredentialFrom when the source changes, or the last event has expired.
func (k *Kit) recordEvent(object kube.Object, source string) {
	if last, _ := k.lastSource.Get(object.GetUID()); last == source || k.events == nil {
		return
	}
	k.lastSource.Add(object.GetUID(), source, eventTTL)
	// The recorder merges events that differ only in their note.
	from := &corev1.ObjectReference{Name: source}
	k.events.Eventf(object, from, corev1.EventTypeNormal, "CredentialFrom", "Reconcile", "Using the credential from %s", source)
}
