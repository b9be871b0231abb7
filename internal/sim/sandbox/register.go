package sandbox

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// StaticKeysAccount is the account of the static keys in the manifests.
const StaticKeysAccount = "111111111111"

// withIssuer issues ServiceAccount tokens, which a folder of manifests cannot do.
type withIssuer struct {
	resolver.Reader
	issuer *cloudsim.Issuer
}

func (r withIssuer) ServiceAccountToken(_ context.Context, f *plan.Federation) (secret.Value, error) {
	return secret.New(r.issuer.Token(f.Namespace, f.ServiceAccount, f.Audiences[0], f.Lifetime)), nil
}

func (r withIssuer) Issuer(context.Context, *plan.Federation) string { return r.issuer.URL }

// registeringTransport registers new identities with the simulated clouds before
// each call, so that an identity works as soon as its manifest is saved.
type registeringTransport struct {
	next     http.RoundTripper
	cloud    *cloudsim.Cloud
	resolver *resolver.Resolver

	mu    sync.Mutex // guards known
	known map[string]bool
}

func (t *registeringTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.register(r.Context()); err != nil {
		return nil, err
	}
	if r.URL.Path == cloudsim.ExchangePath { // A registry has its real name, which is not on loopback.
		return t.cloud.RoundTrip(r)
	}
	return t.next.RoundTrip(r)
}

func (t *registeringTransport) register(ctx context.Context) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	view, err := t.resolver.Reader().View(ctx, false)
	if err != nil {
		return err
	}
	objects, err := view.List(ctx, "")
	if err != nil {
		return err
	}
	config := t.resolver.Config()
	subscriptions := map[string][]string{} // by the name of a shared identity
	for _, o := range objects {
		if len(o.Problems) > 0 {
			continue
		}
		if o.Identity != nil && o.Identity.Role != nil {
			t.addRole(o.Identity.Role, o.Identity.Federation)
		}
		if o.Secret == nil {
			continue
		}
		if keys, problems := o.Secret.AsStaticKeys(); len(problems) == 0 {
			t.addUser(o.Key.Name, keys)
		}
		c, problems := o.Secret.AsTenantCredential(context.Background())
		if o.Key.Namespace+"/"+o.Key.Name == config.AzureGlobalSecret {
			c, problems = o.Secret.AsGlobalCredential(context.Background())
		}
		switch {
		case len(problems) > 0 || c.SubscriptionID == "":
		case c.SharedIdentity != "":
			subscriptions[c.SharedIdentity] = append(subscriptions[c.SharedIdentity], c.SubscriptionID)
		case t.isNew(c.ClientID):
			app := cloudsim.App{TenantID: c.TenantID, ClientID: c.ClientID, ExtraTenants: c.AdditionalTenants, Subscriptions: []string{c.SubscriptionID}}
			t.addApp(app, c.Method, c.Material,
				cloudsim.Subject(o.Key.Namespace, cmp.Or(c.ServiceAccount, "aso-workload")),
				cloudsim.Subject(config.BrokerNamespace, BrokerServiceAccount))
		}
	}
	t.addSharedIdentities(ctx, view, objects, subscriptions)
	return nil
}

func (t *registeringTransport) addSharedIdentities(ctx context.Context, view catalog.View, objects []*object.Object, subscriptions map[string][]string) {
	brokerNamespace := t.resolver.Config().BrokerNamespace
	for _, o := range objects {
		id := o.AzureIdentity
		if id == nil || len(o.Problems) > 0 {
			continue
		}
		method, material := brokerv1.Method_METHOD_WORKLOAD_IDENTITY, secret.Value{}
		if key := id.Secret; key.Name != "" {
			key.Namespace = cmp.Or(key.Namespace, brokerNamespace)
			found, _ := view.Get(ctx, key)
			if found == nil || found.Secret == nil {
				continue
			}
			c, problems := found.Secret.AsSharedIdentitySecret(context.Background())
			if len(problems) > 0 {
				continue
			}
			method, material = c.Method, c.Material
		}
		if used := subscriptions[o.Key.Name]; len(used) > 0 && t.isNew(id.ClientID) {
			app := cloudsim.App{TenantID: id.TenantID, ClientID: id.ClientID, ExtraTenants: id.AdditionalTenants, Subscriptions: used}
			t.addApp(app, method, material, cloudsim.Subject(brokerNamespace, BrokerServiceAccount))
		}
	}
}

func (t *registeringTransport) isNew(identity string) bool {
	known := t.known[identity]
	t.known[identity] = true
	return !known
}

func (t *registeringTransport) addApp(app cloudsim.App, method brokerv1.Method, material secret.Value, subjects ...string) {
	switch method {
	case brokerv1.Method_METHOD_CLIENT_SECRET:
		app.Secrets = []string{material.Reveal()}
	case brokerv1.Method_METHOD_CLIENT_CERTIFICATE:
		app.Certificates, _, _ = azidentity.ParseCertificates([]byte(material.Reveal()), nil) // The resolver has parsed it.
	case brokerv1.Method_METHOD_MANAGED_IDENTITY:
		app.ManagedIdentity = true
	default:
		for _, subject := range subjects {
			app.Federations = append(app.Federations, cloudsim.Federation{Issuer: IssuerURL, Subject: subject})
		}
	}
	t.cloud.Entra.SetApp(app)
}

func (t *registeringTransport) addUser(name string, keys *plan.StaticKeys) {
	if t.isNew(keys.AccessKeyID) {
		t.cloud.STS.SetUser(cloudsim.User{
			ARN:         "arn:aws:iam::" + StaticKeysAccount + ":user/" + name,
			AccessKeyID: keys.AccessKeyID, SecretAccessKey: keys.SecretAccessKey.Reveal(), SessionToken: keys.SessionToken.Reveal(),
		})
	}
}

func (t *registeringTransport) addRole(r *plan.Role, f *plan.Federation) {
	if !t.isNew(r.ARN.Text) {
		return
	}
	role := cloudsim.Role{ARN: r.ARN.Text, ExternalID: r.ExternalID.Reveal(), MaxDuration: 12 * time.Hour}
	if f != nil {
		role.Federations = []cloudsim.Federation{{Issuer: IssuerURL, Subject: f.Subject(), Audience: f.Audiences[0]}}
	} else {
		role.Trusts, role.AllowTagSession, role.AllowSetSourceIdentity = []string{"*"}, true, true
	}
	t.cloud.STS.SetRole(role)
}
