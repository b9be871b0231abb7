// Package report is what the check command finds: the mistakes in a set of objects, who can get
// what from them, and how that differs between two versions.
//
// Its rows hold nothing secret. They come from the inventory, so they agree with what is served.
package report

import (
	"context"
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Report is what a set of objects amounts to.
type Report struct {
	Errors, Warnings []Finding
	// Notes name the Secrets that a credential depends on and that could not be read, such as a
	// SealedSecret. The rest of the report assumes that they are valid.
	Notes      []Finding
	Namespaces []Namespace
	// Grants are those that are valid and not disabled.
	Grants []*object.Object
	Trust  []Trust
	// Sources are the AWS identities that only a grant's allowSources hands out.
	Sources []string
	// Access lists what each caller can get, sorted by namespace.
	Access []Access

	resolver  *resolver.Resolver
	inventory *inventory.Inventory
	input     *input
	verdicts  map[string]resolver.Verdict // by name
	tenants   []*inventory.Tenant
	reported  map[Finding]bool
}

// Namespace says what a namespace's resources get, and who may ask for it.
type Namespace struct {
	Name string
	// Azure is the credential of a resource that names none, whether or not a grant allows it. If
	// there is none, AzureRefusal says why. AzureMethod is zero if its Secret cannot be read.
	Azure        string
	AzureMethod  brokerv1.Method
	AzureRefusal brokerv1.Reason
	// AWS lists the identities whose whole chain admits the namespace.
	AWS []string
	// Callers have a grant that gives tokens in the namespace.
	Callers []string
}

// Trust is a federated credential that a cloud must have.
type Trust struct {
	Object string `json:"object"`
	// Principal is the client ID or the role's ARN.
	Principal string `json:"principal"`
	// Issuer is empty if unknown, and both it and Subject for the broker's own token.
	Issuer    string   `json:"issuer,omitempty"`
	Subject   string   `json:"subject,omitempty"`
	Audiences []string `json:"audiences"`
}

// New validates every object of r's Reader, which must keep manifests. It stops when ctx ends.
func New(ctx context.Context, r *resolver.Resolver) (*Report, error) {
	in, err := read(ctx, r)
	if err != nil {
		return nil, err
	}
	rp := &Report{
		resolver: r, inventory: inventory.In(ctx, r, in), input: in,
		verdicts: map[string]resolver.Verdict{}, reported: map[Finding]bool{},
	}
	for _, o := range in.objects {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		rp.addObject(ctx, o)
	}
	if rp.tenants, err = rp.inventory.Tenants(); err != nil {
		return nil, err
	}
	for _, t := range rp.tenants {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		callers := rp.inventory.Callers(t)
		rp.addNamespace(t, callers)
		first := len(rp.Access)
		rp.addAccess(t, callers)
		rp.checkForEntra(ctx, t, rp.Access[first:])
	}
	rp.checkWhole()
	return rp, ctx.Err()
}

func (rp *Report) addObject(ctx context.Context, o *object.Object) {
	v := rp.inventory.Validate(o, "")
	rp.verdicts[o.Name] = v
	rp.checkObject(ctx, o, v)
	if o.Grant != nil {
		rp.Grants = append(rp.Grants, o)
	}
	if v.Refusal != nil {
		return
	}
	if v.IsSource {
		rp.Sources = append(rp.Sources, o.Name)
	}
	if f := v.Federation; f != nil {
		trust := Trust{Object: o.Name, Principal: rp.identityOf(v).Principal(), Subject: f.Subject(), Audiences: slices.Clone(f.Audiences)}
		if !f.IsBrokers() {
			trust.Issuer = rp.resolver.Reader().Issuer(ctx, f)
			rp.checkServiceAccount(o, f)
		}
		rp.Trust = append(rp.Trust, trust)
	}
}

func (rp *Report) addNamespace(t *inventory.Tenant, callers []*inventory.Caller) {
	entry := Namespace{Name: t.Namespace.Key.Name}
	if p, err := rp.inventory.DefaultAzure(entry.Name); err != nil {
		entry.AzureRefusal = refusal.From(err).Reason
	} else if entry.Azure = p.Base().Source; rp.input.unreadableIn(rp.verdicts[entry.Azure].Parts) == "" {
		entry.AzureMethod = p.Base().Method
	}
	for _, o := range t.Credentials {
		if o.Identity == nil || rp.verdicts[o.Name].Refusal != nil {
			continue
		}
		switch v := rp.inventory.Validate(o, entry.Name); {
		case v.Refusal == nil:
			entry.AWS = append(entry.AWS, o.Name)
		case v.Refusal.Reason == brokerv1.ReasonCredentialInvalid && v.Faulty != t.Namespace:
			rp.addProblems(&rp.Warnings, object.CodeSTSWillRefuse, o, v)
		}
	}
	for _, c := range callers {
		if len(c.Clouds(rp.resolver)) > 0 {
			entry.Callers = append(entry.Callers, c.Name)
		}
	}
	entry.Callers = slices.Compact(slices.Sorted(slices.Values(entry.Callers)))
	rp.Namespaces = append(rp.Namespaces, entry)
}

// Identity is a cloud identity, with what narrows it. It is zero for a Secret that holds no IDs.
type Identity struct {
	// For Azure. SubscriptionID is empty for an AzureSharedIdentity itself.
	ClientID, TenantID, SubscriptionID string
	// NamedBy is the Secret that names a shared identity.
	NamedBy string

	// AWS is the last link of a chain.
	AWS *plan.AWS

	// Unreadable is the kind of manifest, such as SealedSecret, that holds the credential. What
	// that Secret would have supplied is empty.
	Unreadable string
}

// Principal returns the client ID or the role's ARN, or "".
func (id Identity) Principal() string {
	if id.AWS != nil && id.AWS.Role != nil {
		return id.AWS.Role.ARN.Text
	}
	return id.ClientID
}

func (rp *Report) identityOf(v resolver.Verdict) Identity {
	id := Identity{AWS: v.AWS, Unreadable: rp.input.unreadableIn(v.Parts)}
	if c := v.Azure; c != nil && v.Refusal == nil && c.ClientID != placeholderID {
		id.ClientID, id.TenantID, id.SubscriptionID = c.ClientID, c.TenantID, c.SubscriptionID
	}
	return id
}
