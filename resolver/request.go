package resolver

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Limits on a request's fields, far above what real callers send.
const (
	maxScopes     = 16
	maxClaims     = 8 << 10
	maxObjectName = 512
	maxShortText  = 64
)

// Request is a validated target and its options. Parse returns one.
type Request struct {
	namespace  string
	consistent bool
	cloud      plan.Cloud
	azure      azureRequest
	aws        awsRequest
	login      *plan.LoginTarget // nil for the cloud's own token
}

type azureRequest struct {
	credentialFrom string
	owner          *object.OwnerRef
	subscriptionID string
	lastCredential string
	deleting       bool

	// clientID, if it is set, selects the credential for the caller's serviceAccount.
	clientID, serviceAccount string

	scope     string
	resource  string // the scope's resource, or "" for ARM
	tenantID  string
	enableCAE bool
}

type awsRequest struct {
	identity  object.Key
	roleARN   string // in place of identity
	named     bool   // false if identity is the default
	accountID string
}

// FromCopy returns the same request without its consistent read.
func (r Request) FromCopy() Request {
	r.consistent = false
	return r
}

// Login returns what the request asks to log in to, or nil.
func (r Request) Login() *plan.LoginTarget { return r.login }

func (r Request) describe() string {
	switch {
	case r.login != nil:
		login := r.login.String()
		r.login = nil
		return "the login to " + login + " from " + r.describe()
	case r.cloud == plan.CloudAzure && r.azure.resource == "":
		return "Azure tokens"
	case r.cloud == plan.CloudAzure:
		return "Azure tokens for scope " + strconv.Quote(r.azure.scope)
	case r.cloud == plan.CloudAWS && r.aws.roleARN == "":
		return "the AWS credentials of " + r.aws.identity.String()
	case r.cloud == plan.CloudAWS:
		return "AWS credentials"
	}
	return "tokens"
}

func invalid(field, format string, args ...any) error {
	return refusal.New(brokerv1.ReasonInvalidRequest, "", field+" "+format, args...)
}

// Parse checks every field of a request, so that nothing after it has to. It reads
// no object. Its error is INVALID_REQUEST, and names the field.
func (r *Resolver) Parse(target *brokerv1.Target, options *brokerv1.TokenOptions) (Request, error) {
	req := Request{namespace: target.GetNamespace(), consistent: target.GetConsistentRead()}
	var err error
	switch {
	case req.namespace == "":
		err = invalid("target.namespace", "is empty, which is never a wildcard: give the object's namespace")
	case !object.IsNamespaceName(req.namespace):
		err = invalid("target.namespace", "is %.64q, which cannot name a namespace", req.namespace)
	case len(target.GetObject()) > maxObjectName:
		err = invalid("target.object", "is longer than %d bytes: give Kind/name", maxObjectName)
	case target.GetAzure() != nil:
		req.cloud = plan.CloudAzure
		if err = req.azure.parseTarget(target.GetAzure()); err == nil {
			err = r.parseAzureOptions(&req.azure, options.GetAzure())
		}
	case target.GetAws() == nil:
		err = invalid("target", "names no cloud: set target.azure or target.aws")
	case options.GetAzure() != nil:
		err = invalid("options.azure", "is set, but the target is in AWS: remove it")
	default:
		req.cloud = plan.CloudAWS
		err = req.aws.parseTarget(target.GetAws(), req.namespace)
	}
	if err == nil && options.GetLogin() != nil {
		err = r.parseLogin(&req, options)
	}
	if err != nil {
		return Request{}, err
	}
	return req, checkFreshness(options)
}

func checkFreshness(options *brokerv1.TokenOptions) error {
	if d := options.GetMinValidity(); d != nil && (!d.IsValid() || d.AsDuration() < 0) {
		return invalid("options.min_validity", "is negative or out of range")
	}
	if f := options.GetRejectedFingerprint(); f != "" && (len(f) != 16 || strings.Trim(f, "0123456789abcdef") != "") {
		return invalid("options.rejected_fingerprint", "is not 16 hex digits: copy it from token.fingerprint")
	}
	return nil
}

func (a *azureRequest) parseTarget(t *brokerv1.AzureTarget) error {
	const bareName = "is %.100q: give the bare name of a Secret in the target's namespace"
	a.credentialFrom, a.lastCredential = t.GetCredentialFrom(), t.GetLastCredential()
	a.subscriptionID, a.deleting = t.GetSubscriptionId(), t.GetDeleting()
	switch {
	case t.CredentialFrom != nil && !object.IsObjectName(a.credentialFrom):
		return invalid("target.azure.credential_from", bareName, a.credentialFrom)
	case a.lastCredential != "" && !object.IsObjectName(a.lastCredential):
		return invalid("target.azure.last_credential", bareName, a.lastCredential)
	case len(a.subscriptionID) > maxShortText || !object.IsPrintable(a.subscriptionID):
		return invalid("target.azure.subscription_id", "is %.64q, not a subscription's ID", a.subscriptionID)
	case t.GetOwner() == nil:
		return nil
	}

	owner := t.GetOwner()
	version, err := schema.ParseGroupVersion(owner.GetApiVersion())
	switch {
	case err != nil || version.Version == "" || len(version.Version) >= maxShortText || version.Group != "" && !object.IsObjectName(version.Group):
		return invalid("target.azure.owner.api_version", "is %.100q, not GROUP/VERSION", owner.GetApiVersion())
	case !object.IsNamespaceName(strings.ToLower(owner.GetKind())):
		return invalid("target.azure.owner.kind", "is %.64q, not a kind", owner.GetKind())
	case !object.IsObjectName(owner.GetName()):
		return invalid("target.azure.owner.name", "is %.100q, not the name of an object in the target's namespace", owner.GetName())
	}
	a.owner = &object.OwnerRef{Kind: version.WithKind(owner.GetKind()).GroupKind(), Name: owner.GetName()}
	return nil
}

func (r *Resolver) parseAzureOptions(a *azureRequest, o *brokerv1.AzureTokenOptions) error {
	a.scope, a.tenantID, a.enableCAE = r.armScope, strings.ToLower(o.GetTenantId()), o.GetEnableCae()
	if a.tenantID != "" && !object.IsTenant(a.tenantID) {
		return invalid("options.azure.tenant_id", "is %.64q, not one tenant's ID", a.tenantID)
	}
	if claims := o.GetClaims(); claims != "" {
		var fields map[string]json.RawMessage
		if len(claims) > maxClaims || json.Unmarshal([]byte(claims), &fields) != nil || fields == nil {
			return invalid("options.azure.claims", "is not a JSON object of at most %d bytes: decode the challenge's base64 first", maxClaims)
		}
	}
	if len(o.GetScopes()) > maxScopes {
		return invalid("options.azure.scopes", "has more than %d entries: give one", maxScopes)
	}
	// Any scope but ARM's is sent as written: Entra copies its spelling into the token's
	// audience, which some services compare exactly.
	for i, scope := range o.GetScopes() {
		resource, ok := "", true
		if scope != r.armScope {
			resource, ok = object.ParseScope(scope)
		}
		if !ok {
			return invalid("options.azure.scopes", "has %.100q: an application's scope is a resource's URI and %s", scope, object.DefaultScopeSuffix)
		}
		if resource == "" || slices.Contains(r.armResources, resource) {
			scope, resource = r.armScope, ""
		}
		if i > 0 && resource != a.resource {
			return invalid("options.azure.scopes", "names several resources, and a token is for one: make a request for each")
		}
		a.scope, a.resource = scope, resource
	}
	return nil
}

func (a *awsRequest) parseTarget(t *brokerv1.AWSTarget, namespace string) error {
	a.identity, a.accountID = object.ControllerIdentityKey, t.GetAccountId()
	if id := a.accountID; id != "" && (len(id) != 12 || strings.Trim(id, "0123456789") != "") {
		return invalid("target.aws.account_id", "is %.64q, not 12 digits", id)
	}
	// The region ends up in a host name, in the caller's SDK.
	if region := t.GetRegion(); region != "" && !object.IsNamespaceName(region) {
		return invalid("target.aws.region", "is %.64q, not a region such as eu-west-1", region)
	}
	ref := t.GetIdentityRef()
	if ref == nil {
		return nil
	}
	a.identity, a.named = object.Key{Kind: ref.GetKind(), Name: ref.GetName()}, true
	if ref.GetKind() == v1alpha1.KindAWSServiceAccountIdentity {
		a.identity.Namespace = namespace
	} else if !slices.Contains(object.ClusterIdentityKinds, ref.GetKind()) {
		return invalid("target.aws.identity_ref.kind", "is %.64q, not %s or %s",
			ref.GetKind(), strings.Join(object.ClusterIdentityKinds, ", "), v1alpha1.KindAWSServiceAccountIdentity)
	}
	if !object.IsObjectName(ref.GetName()) {
		return invalid("target.aws.identity_ref.name", "is %.100q, not an identity's name", ref.GetName())
	}
	return nil
}
