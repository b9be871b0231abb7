package resolver

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// ParseClient returns a request for a credential by its client ID, as Entra's clients ask.
// serviceAccount is the caller's own, in namespace. The request never reaches the global
// credential. A client ID that is unknown and one that is forbidden get the same refusal.
func (r *Resolver) ParseClient(namespace, serviceAccount, clientID string, options *brokerv1.TokenOptions) (Request, error) {
	clientID = strings.ToLower(clientID)
	if !object.IsGUID(clientID) { // It is not quoted, since people do paste a secret there.
		return Request{}, invalid("client_id", "is not a GUID")
	}
	req, err := r.Parse(&brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}, options)
	req.azure.clientID, req.azure.serviceAccount = clientID, serviceAccount
	return req, err
}

// selectClient plans the request's client ID. If a shared identity has it, that alone decides.
func (rs *resolution) selectClient() (*plan.Plan, error) {
	rs.check = "client ID"
	clientID := rs.req.azure.clientID
	identity, err := rs.selectSharedIdentity(clientID)
	if err != nil {
		return nil, err
	}
	secrets := rs.find(object.SecretsWithClientID(rs.req.namespace, clientID))
	if identity != nil {
		if err := rs.checkNotStopped(identity, secrets); err != nil {
			return nil, err
		}
		return rs.useSharedIdentity(identity, &plan.Plan{Level: brokerv1.Level_LEVEL_RESOURCE})
	}

	var others []*object.Object
	for _, o := range secrets {
		switch {
		case o.Key == rs.globalSecret:
		case o.Key.Name == namespaceSecretName:
			return rs.useSecret(o, brokerv1.Level_LEVEL_NAMESPACE)
		default:
			others = append(others, o)
		}
	}
	switch len(others) {
	case 0:
		return nil, rs.noSuchClient()
	case 1:
		return rs.useSecret(others[0], brokerv1.Level_LEVEL_RESOURCE)
	}
	slices.SortFunc(others, byName)
	return nil, refusal.New(brokerv1.ReasonCredentialInvalid, others[0].Name,
		"and %s both have that client ID: keep one, or give it to %s", others[1].Name, namespaceSecretName)
}

// selectSharedIdentity returns the AzureSharedIdentity for a client ID if the request may use it, and
// nil if none has that ID. Disabled and invalid identities count. Otherwise, breaking one would
// select another credential.
func (rs *resolution) selectSharedIdentity(clientID string) (*object.Object, error) {
	same, unreadable := rs.find(object.IdentitiesWithClientID(clientID)), rs.find(object.IdentitiesWithClientID(""))
	var granted []*object.Object
	admitting := 0
	for _, o := range slices.Concat(same, unreadable) {
		if o.CertainlyExcludes(rs.namespace) {
			continue
		}
		if o.AzureIdentity.ClientID == clientID {
			admitting++
		}
		if rs.isGranted(o.Key, false) {
			granted = append(granted, o)
		}
	}
	slices.SortFunc(granted, byName)
	for _, o := range granted {
		if err := checkUsable(o); err != nil {
			return nil, err
		}
	}
	switch {
	case len(same) == 0:
		return nil, nil
	case len(granted) == 0:
		return nil, rs.noSuchClient()
	case admitting > 1:
		return nil, refusal.New(brokerv1.ReasonCredentialInvalid, granted[0].Name,
			"is one of several identities with its client ID that admit namespace %s: let only one admit it", rs.req.namespace)
	}
	return granted[0], rs.checkAdmits(granted[0], &granted[0].AzureIdentity.Allowed)
}

// checkNotStopped refuses a shared identity if the namespace has a disabled Secret for it, although
// the request does not go through that Secret. withClientID are its Secrets with the identity's client ID.
func (rs *resolution) checkNotStopped(identity *object.Object, withClientID []*object.Object) error {
	naming := rs.find(object.SecretsNaming(rs.req.namespace, identity.Key.Name))
	for _, o := range slices.Concat(withClientID, naming) {
		if o.Disabled {
			return checkUsable(o)
		}
	}
	return nil
}

// checkOpensSecret applies accessRule.replayable to a Secret's federation, which may be nil.
func (rs *resolution) checkOpensSecret(f *plan.Federation) error {
	if rs.access.rule().replayable && (f == nil || f.IsBrokers() || f.ServiceAccount != rs.req.azure.serviceAccount) {
		return rs.noSuchClient()
	}
	return nil
}

func (rs *resolution) noSuchClient() error {
	secret := "a Secret of the namespace"
	if rs.reader.Kinds().ReadsByName(rs.req.namespace) {
		secret += " (with a name in --secret-names)"
	}
	if rs.access.rule().replayable {
		secret += " that is workload identity for the caller's ServiceAccount"
	}
	return refusal.New(brokerv1.ReasonIdentityNotGranted, "",
		"the caller may not use that client ID in namespace %s: its AzureSharedIdentity must admit the namespace and be in the grant's azure.allowIdentities, "+
			"and with no such identity it must be that of %s", rs.req.namespace, secret)
}
