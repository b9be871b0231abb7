package kubewrite

import (
	"context"
	"log/slog"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/retry"
)

// CreateControllerIdentity creates an AWSClusterControllerIdentity that admits every
// namespace, unless there is one. It tries until it knows that one exists or ctx
// ends, and fails only if config is unusable.
func CreateControllerIdentity(ctx context.Context, config *rest.Config, log *slog.Logger) error {
	config = rest.CopyConfig(config)
	config.Timeout = requestTimeout
	objects, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	identities := objects.Resource(v1alpha1.GroupVersion.WithResource("awsclustercontrolleridentities"))
	identity := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"allowedNamespaces": map[string]any{"all": true}}}}
	identity.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind(v1alpha1.KindAWSClusterControllerIdentity))
	identity.SetName(v1alpha1.ControllerIdentityName)

	backoff := retry.Backoff{Min: time.Second, Max: time.Minute}
	for {
		_, err := identities.Create(ctx, identity, metav1.CreateOptions{FieldManager: fieldManager})
		switch {
		case err == nil:
			log.Info("created the controller identity, which admits every namespace")
			return nil
		case apierrors.IsAlreadyExists(err):
			log.Debug("the controller identity exists")
			return nil
		case ctx.Err() == nil:
			log.Warn("cannot create the controller identity", "error", err)
		}
		if !retry.Sleep(ctx, backoff.Next(0)) {
			return nil
		}
	}
}
