package kit

import (
	"cmp"
	"context"

	"github.com/aws/aws-sdk-go-v2/aws"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client/awscred"
)

// AWSSpec is what an object's spec says about AWS.
type AWSSpec struct {
	// IdentityRef is nil for the controller identity. A blank one is refused.
	IdentityRef *brokerv1.IdentityRef
	// AccountID is the account that the identity must be in. Empty means the one
	// recorded on the object, which is the first that it used.
	AccountID string
	// Region may be empty, for any region in the identity's partition.
	Region string
}

// AWS is an object's AWS credential, for one reconcile.
type AWS struct {
	Region      string
	Credentials aws.CredentialsProvider
	Identity    *brokerv1.Identity
}

// Config returns a copy of base with this region and these credentials.
func (a *AWS) Config(base aws.Config) aws.Config {
	config := base.Copy()
	config.Region, config.Credentials = a.Region, a.Credentials
	return config
}

// AWS returns the object's AWS credential.
func (k *Kit) AWS(ctx context.Context, object kube.Object, spec AWSSpec) (*AWS, error) {
	recorded := object.GetAnnotations()[v1alpha1.AnnotationAccount]
	wanted := &brokerv1.AWSTarget{
		IdentityRef: spec.IdentityRef,
		AccountId:   cmp.Or(spec.AccountID, recorded),
		Region:      spec.Region,
	}
	// A consistent read has no fallback, so a new object cannot get the token of a deleted one of its name.
	target := &brokerv1.Target{Cloud: &brokerv1.Target_Aws{Aws: wanted}, ConsistentRead: recorded == ""}
	reply, err := k.request(ctx, object, target, nil)
	if err != nil {
		return nil, err
	}

	identity := reply.token.Identity
	if err := k.annotate(ctx, object, map[string]string{v1alpha1.AnnotationAccount: identity.GetAccountId()}); err != nil {
		return nil, err
	}
	k.recordEvent(object, identity.GetSource())

	wanted.AccountId, target.ConsistentRead = identity.GetAccountId(), false
	return &AWS{Region: reply.config.GetAws().GetRegion(), Credentials: awscred.New(k.broker, target), Identity: identity}, nil
}
