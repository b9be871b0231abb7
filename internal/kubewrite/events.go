package kubewrite

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	recordutil "k8s.io/client-go/tools/record/util"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
)

const (
	component = "credbroker"
	capaGroup = "infrastructure.cluster.x-k8s.io"
)

// Credentials is server.Server.Credentials.
type Credentials func(context.Context) (statuses, error)

// Events tells each credential's owner of its problems, until ctx ends. It reads the broker's status at
// intervals. Each replica writes its own, since it knows only the results of its own requests.
func Events(ctx context.Context, config *rest.Config, kinds resolver.Kinds, credentials Credentials, log *slog.Logger) error {
	config = rest.CopyConfig(config)
	config.QPS, config.Burst, config.Timeout = 20, 20, 10*time.Second
	objects, err := kube.New(config, kube.Options{})
	if err != nil {
		return err
	}
	host, _ := os.Hostname() // It only tells the replicas' Events apart.
	// It does not use client-go's recorder, which drops an Event that fails and does not say so.
	var passStart time.Time
	write := func(e event) error {
		object, err := findObject(ctx, objects, kinds, e.source, passStart)
		if err == nil {
			err = objects.Create(ctx, newEvent(e, object, host))
		}
		if err == nil || isGone(err) {
			return nil
		}
		if ctx.Err() == nil {
			log.Warn("cannot write an Event", "source", e.source, "reason", e.reason, "error", err)
		}
		return err
	}

	for changes := newTracker(); retry.Sleep(ctx, inventory.Interval(changes.listed)); {
		passStart = time.Now()
		if current, err := credentials(ctx); err == nil { // The Reader logs what it cannot read.
			changes.report(current, write)
		}
	}
	return nil
}

// isGone reports whether an Event failed since its object or its namespace is deleted, or soon will be.
func isGone(err error) bool {
	return apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
}

func newEvent(e event, object *corev1.ObjectReference, host string) *corev1.Event {
	now := metav1.Now()
	return &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: cmp.Or(object.Namespace, metav1.NamespaceDefault), Name: recordutil.GenerateEventName(object.Name, now.UnixNano()),
		},
		InvolvedObject: *object, Type: e.kind(), Reason: e.reason, Message: e.message,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
		Source: corev1.EventSource{Component: component, Host: host}, ReportingController: component, ReportingInstance: host,
	}
}

// findObject gets an object's UID, without which kubectl describe does not show its Events. It refuses
// an object that was created after its status was read, since that status was another object's.
func findObject(ctx context.Context, objects kube.Client, kinds resolver.Kinds, source string, readAt time.Time) (*corev1.ObjectReference, error) {
	kind, namespace, name := splitSource(source)
	mapping, err := objects.RESTMapper().RESTMapping(schema.GroupKind{Group: groupOf(kind, kinds), Kind: kind})
	if err != nil {
		return nil, err
	}
	var o metav1.PartialObjectMetadata
	o.SetGroupVersionKind(mapping.GroupVersionKind)
	if err := objects.Get(ctx, kube.ObjectKey{Namespace: namespace, Name: name}, &o); err != nil {
		return nil, err
	}
	if o.CreationTimestamp.After(readAt) {
		return nil, errors.New("the object is newer than its status")
	}
	return &corev1.ObjectReference{APIVersion: mapping.Resource.GroupVersion().String(), Kind: kind, Namespace: namespace, Name: name, UID: o.UID}, nil
}

func groupOf(kind string, kinds resolver.Kinds) string {
	switch {
	case kind == "Secret":
		return corev1.GroupName
	case kinds.CAPA && kind != v1alpha1.KindAzureSharedIdentity && kind != v1alpha1.KindAWSServiceAccountIdentity:
		return capaGroup
	}
	return v1alpha1.GroupVersion.Group
}
