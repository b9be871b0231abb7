package resolver

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// assertionLifetime is the shortest that an API server issues. The JWT is used once.
const assertionLifetime = 10 * time.Minute

// useSecret turns the Secret that a level chose into a plan.
func (rs *resolution) useSecret(o *object.Object, level brokerv1.Level) (*plan.Plan, error) {
	if !rs.isGranted(o.Key, false) {
		return nil, refusal.New(brokerv1.ReasonIdentityNotGranted, o.Name,
			"is the global credential, which the caller's grant does not allow: give namespace %s its own Secret %s, or set azure.allowGlobal",
			rs.req.namespace, namespaceSecretName)
	}
	c, common, err := rs.readAzureSecret(o)
	if err != nil {
		return nil, err
	}
	p := &plan.Plan{Level: level, SubscriptionID: c.SubscriptionID, Shared: o.Key == rs.globalSecret}
	if !p.Shared {
		p.LastCredential = o.Key.Name
	}
	if c.IsReference() {
		identity, err := rs.findSharedIdentity(o, c)
		if err != nil {
			return nil, err
		}
		return rs.useSharedIdentity(identity, p)
	}
	if err := rs.checkOpensSecret(common.Federation); err != nil {
		return nil, err
	}
	rs.passAzure(o, c)
	rs.warnOfExpiry(o, c)
	if !p.Shared && usesBrokersIdentity(&common) {
		rs.warn(o.Name, "is proved with the broker's own identity, so other tenants that may do the same can use it too")
	}
	return rs.planAzure(p, o, c, common)
}

func (rs *resolution) passAzure(source *object.Object, c *object.AzureSecret) {
	if rs.tracing {
		method := strings.ReplaceAll(strings.TrimPrefix(c.Method.String(), "METHOD_"), "_", " ")
		rs.pass(source.Name, "client ", c.ClientID, ", by ", strings.ToLower(method))
	}
}

// planAzure completes p with the credential that source defines.
func (rs *resolution) planAzure(p *plan.Plan, source *object.Object, c *object.AzureSecret, common plan.Common) (*plan.Plan, error) {
	if err := rs.checkSubscription(p); err != nil {
		return nil, err
	}
	tenant, additionalTenants, err := rs.chooseTenant(source, c)
	if err != nil {
		return nil, err
	}
	if !p.Shared {
		rs.makeOwn(&common)
	} else if !rs.hasUsualScope() {
		common.ConcurrencyKey = rs.req.namespace
	}
	p.SourceVersion, p.AdditionalTenants = source.Version, additionalTenants
	p.Credential = source.Planned.Azure(plan.Azure{
		Common: common, TenantID: tenant, ClientID: c.ClientID, Secret: c.Material,
		Scope: rs.req.azure.scope, EnableCAE: rs.req.azure.enableCAE,
	})
	return p, nil
}

// hasUsualScope reports whether the scope has one of a few expected spellings. Grants ignore a
// scope's case, but each spelling has its own token. So a fetch for an unusual spelling is charged
// to the requesting namespace, and not to a shared credential.
func (rs *resolution) hasUsualScope() bool {
	req := &rs.req.azure
	return req.resource == "" || strings.HasPrefix(req.scope, req.resource) ||
		slices.ContainsFunc(rs.grants, func(o *object.Object) bool { return slices.Contains(o.Grant.Azure.Scopes, req.scope) })
}

func (rs *resolution) checkSubscription(p *plan.Plan) error {
	rs.check = "subscription"
	recorded := rs.req.azure.subscriptionID
	if recorded == "" {
		rs.skip("", "none is recorded on the resource")
		return nil
	}
	secret := rs.globalSecret
	if p.LastCredential != "" {
		secret = secretKey(rs.req.namespace, p.LastCredential)
	}
	if !strings.EqualFold(recorded, p.SubscriptionID) {
		return refusal.New(brokerv1.ReasonSubscriptionMismatch, secret.String(),
			"is for subscription %s, but the resource was created in %s: point it back at a credential for that subscription",
			p.SubscriptionID, recorded)
	}
	if rs.tracing {
		rs.pass(secret.String(), "is for the recorded subscription, ", p.SubscriptionID)
	}
	return nil
}

// chooseTenant returns the request's Entra tenant, and the other Entra tenants that c may be used in.
func (rs *resolution) chooseTenant(source *object.Object, c *object.AzureSecret) (tenant string, additional []string, err error) {
	rs.check = "tenant"
	if c.Method != brokerv1.Method_METHOD_MANAGED_IDENTITY {
		additional = c.AdditionalTenants
	}
	tenant = cmp.Or(rs.req.azure.tenantID, c.TenantID)
	if tenant == c.TenantID || slices.Contains(additional, tenant) {
		return tenant, additional, nil
	}
	fix := "list it in " + object.KeyAdditionalTenants + " (a managed identity has only its own)"
	if source.AzureIdentity != nil {
		fix = "list it in spec.additionalTenants"
	}
	return "", nil, refusal.New(brokerv1.ReasonInvalidRequest, source.Name,
		"cannot be used in tenant %s, which options.azure.tenant_id names: %s", tenant, fix)
}

// readAzureSecret makes the checks of a Secret that do not depend on the request.
func (rs *resolution) readAzureSecret(o *object.Object) (*object.AzureSecret, plan.Common, error) {
	common := commonOf(o)
	if err := checkUsable(o); err != nil {
		return nil, common, err
	}
	read := (*object.Secret).AsTenantCredential
	if o.Key == rs.globalSecret {
		read = (*object.Secret).AsGlobalCredential
		if isBlankGlobal(o) {
			return nil, common, refusal.New(brokerv1.ReasonCredentialNotFound, o.Name, "has a blank subscription, so it holds no credential: name another Secret")
		}
	}
	c, problems := read(o.Secret, rs.ctx)
	if err := checkValid(o, problems); err != nil {
		return nil, common, err
	}
	if err := rs.checkEndpoints(o, c); err != nil {
		return nil, common, err
	}
	federation, err := rs.azureFederation(o, c)
	common.Method, common.Federation = c.Method, federation
	if err == nil && o.Key != rs.globalSecret && usesBrokersIdentity(&common) {
		err = rs.checkBrokerIdentityUse(o, c)
	}
	return c, common, err
}

func (rs *resolution) checkEndpoints(o *object.Object, c *object.AzureSecret) error {
	cloud := &rs.config.AzureCloud
	for _, e := range [...]struct{ key, theirs, ours string }{
		{object.KeyAuthorityHost, c.AuthorityHost, cloud.authorityHost},
		{object.KeyARMEndpoint, c.ARMEndpoint, cloud.armEndpoint},
		{object.KeyARMAudience, c.ARMAudience, cloud.armAudience},
	} {
		if e.theirs != "" && !sameURL(e.theirs, e.ours) {
			return invalidField(o, e.key, "differs from the broker's, %s: remove the key, or use a broker for that cloud", e.ours)
		}
	}
	return nil
}

func (rs *resolution) azureFederation(o *object.Object, c *object.AzureSecret) (*plan.Federation, error) {
	if c.Method != brokerv1.Method_METHOD_WORKLOAD_IDENTITY {
		return nil, nil
	}
	// A Secret that names a ServiceAccount opts out of shared federation.
	if o.Key == rs.globalSecret || c.ServiceAccount == "" && listsOrAll(rs.config.AzureSharedFederation, o.Key.Namespace) {
		return rs.ownFederation, nil
	}
	f := &plan.Federation{
		Namespace: o.Key.Namespace, ServiceAccount: cmp.Or(c.ServiceAccount, defaultServiceAccount),
		Audiences: rs.tenantAudiences, Lifetime: assertionLifetime,
	}
	return f, rs.checkServiceAccount(o, object.KeyServiceAccount, f)
}

func usesBrokersIdentity(c *plan.Common) bool {
	return c.Method == brokerv1.Method_METHOD_MANAGED_IDENTITY || c.Federation != nil && c.Federation.IsBrokers()
}

// checkBrokerIdentityUse checks a tenant's Secret that relies on the broker's own
// identity. With the global client ID it would bypass allowGlobal.
func (rs *resolution) checkBrokerIdentityUse(o *object.Object, c *object.AzureSecret) error {
	if c.Method == brokerv1.Method_METHOD_MANAGED_IDENTITY && !rs.config.AzureAllowPodIdentity {
		return invalidField(o, object.KeyAuthMode, "is podidentity, which needs --azure-allow-pod-identity: use workload identity, or ask for that flag")
	}
	if err := rs.checkNotSharedIdentity(o, c.ClientID); err != nil {
		return err
	}
	global := rs.get(rs.globalSecret)
	if global == nil {
		return nil
	}
	if err := checkValid(global, global.Problems); err != nil {
		return err
	}
	// Its client ID is enough, even if the rest is invalid.
	switch g, problems := global.Secret.AsGlobalIDs(); {
	case len(problems) == 0 && g.ClientID == "" && c.Method != brokerv1.Method_METHOD_MANAGED_IDENTITY:
		// A system-assigned identity trusts no token of the broker's.
	case g.ClientID == c.ClientID:
		return invalidField(o, object.KeyClientID, "is the global credential's: give the tenant an identity of its own")
	case !object.IsGUID(g.ClientID) && g.ClientID+g.SubscriptionID != "":
		return invalidField(global, object.KeyClientID, "must be a GUID, to tell it from those of tenants that share the broker's identity: correct it")
	}
	return nil
}
