package main

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"k8s.io/apimachinery/pkg/api/meta"
	ctrl "sigs.k8s.io/controller-runtime"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
)

const syncPeriod = 5 * time.Minute

type reconciler struct {
	kube kube.Client
	kit  *kit.Kit
	base aws.Config
}

func setup(mgr ctrl.Manager, broker *client.Client, base aws.Config) error {
	return ctrl.NewControllerManagedBy(mgr).
		For(&AWSCluster{}).
		WithEventFilter(predicate.Or[kube.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{})).
		Complete(&reconciler{
			kube: mgr.GetClient(),
			kit:  kit.New(broker, mgr.GetClient(), mgr.GetEventRecorder("awscluster")),
			base: base,
		})
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	var cluster AWSCluster
	if err := r.kube.Get(ctx, request.NamespacedName, &cluster); err != nil {
		return ctrl.Result{}, kube.IgnoreNotFound(err)
	}

	credential, refusal := r.kit.AWS(ctx, &cluster, kit.AWSSpec{
		IdentityKind: cluster.Spec.IdentityRef.Kind,
		IdentityName: cluster.Spec.IdentityRef.Name,
		AccountID:    cluster.Spec.AccountID,
		Region:       cluster.Spec.Region,
	})
	if _, fromBroker := errors.AsType[*client.Error](refusal); refusal != nil && !fromBroker {
		return ctrl.Result{}, refusal
	}
	patch := kube.MergeFrom(cluster.DeepCopyObject().(*AWSCluster))
	for _, condition := range kit.PrincipalConditions(refusal) {
		condition.ObservedGeneration = cluster.Generation
		meta.SetStatusCondition(&cluster.Status.Conditions, condition)
	}
	if refusal != nil {
		return ctrl.Result{RequeueAfter: kit.RetryAfter(refusal)}, r.kube.Status().Patch(ctx, &cluster, patch)
	}

	err := r.reconcileAWS(ctx, &cluster, credential.Config(r.base))
	return ctrl.Result{RequeueAfter: syncPeriod}, errors.Join(err, r.kube.Status().Patch(ctx, &cluster, patch))
}

// reconcileAWS is where a real controller would make networks and load balancers.
func (r *reconciler) reconcileAWS(ctx context.Context, cluster *AWSCluster, config aws.Config) error {
	caller, err := sts.NewFromConfig(config).GetCallerIdentity(ctx, nil)
	if err != nil {
		return err
	}
	cluster.Status.AccountID, cluster.Status.CallerARN = aws.ToString(caller.Account), aws.ToString(caller.Arn)
	return nil
}
