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

	"github.com/credbroker/credbroker/api/brokerv1"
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

	spec := kit.AWSSpec{AccountID: cluster.Spec.AccountID, Region: cluster.Spec.Region}
	if ref := cluster.Spec.IdentityRef; ref != nil {
		spec.IdentityRef = &brokerv1.IdentityRef{Kind: ref.Kind, Name: ref.Name}
	}
	credential, refusal := r.kit.AWS(ctx, &cluster, spec)
	if _, fromBroker := errors.AsType[*client.Error](refusal); refusal != nil && !fromBroker {
		return ctrl.Result{}, refusal
	}
	patch := kube.MergeFrom(cluster.DeepCopyObject().(*AWSCluster))
	for _, condition := range kit.PrincipalConditions(refusal) {
		condition.ObservedGeneration = cluster.Generation
		meta.SetStatusCondition(&cluster.Status.Conditions, condition)
	}

	var err error
	wait := syncPeriod
	if refusal != nil {
		wait = kit.RetryAfter(refusal)
	} else {
		err = r.reconcileAWS(ctx, &cluster, credential.Config(r.base))
	}
	if err := errors.Join(err, r.kube.Status().Patch(ctx, &cluster, patch)); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: wait}, nil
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
