package resolver

import (
	"context"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Report is what a set of objects amounts to. It holds nothing secret.
type Report struct {
	Errors     []Finding         `json:"errors"`
	Warnings   []Finding         `json:"warnings"`
	Namespaces []NamespaceReport `json:"namespaces"`
	Grants     []GrantReport     `json:"grants"`
	Trust      []Trust           `json:"trust"`
	// Sources are the AWS identities that only a grant's allowSources hands out.
	Sources []string `json:"sources"`
	// Notes name the Secrets that a credential depends on and that could not be read, such as a
	// SealedSecret. The rest of the report assumes that they are valid.
	Notes []Finding `json:"notes"`
	// AccessRow lists what each caller can get, sorted by namespace.
	Access []AccessRow `json:"access"`
}

// NewReport returns an empty report, whose lists are [] in JSON and not null.
func NewReport() *Report {
	return &Report{[]Finding{}, []Finding{}, []NamespaceReport{}, []GrantReport{}, []Trust{}, []string{}, []Finding{}, []AccessRow{}}
}

// Finding is something wrong with an object.
type Finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Object  string `json:"object,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Code names the kind of finding. Unlike Message, it never changes.
	Code string `json:"code"`
}

// NamespaceReport says what a namespace's resources get, and who may ask for it.
type NamespaceReport struct {
	Name string `json:"name"`
	// Azure is the credential of a resource that names no credential, and AzureMethod is how it
	// authenticates. If there is no such credential, AzureRefusal says why. A caller's grant may not
	// allow the credential: see Report.Access.
	Azure        string          `json:"azure,omitempty"`
	AzureMethod  string          `json:"azure_method,omitempty"`
	AzureRefusal brokerv1.Reason `json:"azure_refusal,omitempty"`
	// AWS lists the identities whose whole chain admits the namespace.
	AWS []string `json:"aws"`
	// Callers have a grant that gives tokens in the namespace.
	Callers []string `json:"callers"`
}

// GrantReport describes a valid grant.
type GrantReport struct {
	Name       string   `json:"name"`
	Callers    []string `json:"callers"`
	Namespaces string   `json:"namespaces"`
	Allows     []string `json:"allows"`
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

// Report validates every object, with the checks that serving would make.
func (r *Resolver) Report(ctx context.Context) (*Report, error) {
	inv, err := r.takeInventory(ctx)
	if err != nil {
		return nil, err
	}
	rp := reporter{Report: NewReport(), inventory: inv, reported: map[Finding]bool{}, serviceAccounts: inv.listServiceAccounts()}
	for _, o := range inv.objects {
		rp.addObject(o)
	}
	for _, t := range inv.namespaces {
		rp.addNamespace(t)
	}
	if len(inv.objects) == 0 {
		rp.add(&rp.Warnings, Finding{Code: codeEmptyInput, Message: "there is no object that the broker reads: check the paths, or the program that feeds the pipe"})
	}
	if len(rp.Grants) == 0 {
		rp.add(&rp.Warnings, Finding{Code: codeNoGrant, Message: "there is no valid CallerGrant, so no caller gets a token: add one"})
	}
	return rp.Report, nil
}

type reporter struct {
	*Report
	*inventory
	reported map[Finding]bool
	// serviceAccounts is nil if ServiceAccounts cannot be listed.
	serviceAccounts map[object.Key]bool
}

func (rp *reporter) addObject(o *object.Object) {
	if o.Unreadable != nil {
		rp.add(&rp.Notes, finding(o, codeUnreadableSecret, "", "cannot be read here ("+o.Unreadable.Kind+"), so it is assumed to be valid"))
	}
	rs := rp.resolution
	rs.tracing = true
	err := rs.validate(o)
	if err == nil && o.Owner != nil && o.Owner.CredentialFrom != "" {
		err = rs.validateGroup(o)
	}
	if err != nil {
		rp.addFailure(o, refusal.From(err))
		return
	}
	rp.addWarnings(o, rs.findings)
	rp.checkListedNamespaces(o)

	rs.tracing = false
	switch {
	case o.Grant != nil:
		rp.Grants = append(rp.Grants, describeGrant(o))
	case o.Identity != nil && o.Identity.Federation != nil:
		rp.addTrust(o, o.Identity.Role.ARN.Text, o.Identity.Federation)
	case o.Identity != nil && rs.checkSourceGranted(o) != nil:
		rp.Sources = append(rp.Sources, o.Name)
	case o.AzureIdentity != nil:
		c, common, _ := rs.readSharedIdentity(o) // validate has returned its error.
		rp.addAzureCredential(o, c, common.Federation)
		rp.checkSharedFederation(o)
	case o.Secret != nil && rs.isAzureCredential(o):
		c, common, _ := rs.readAzureSecret(o)
		rp.addAzureCredential(o, c, common.Federation)
	}
}

func (rs *resolution) validateGroup(group *object.Object) error {
	key := secretKey(group.Key.Namespace, group.Owner.CredentialFrom)
	o, err := rs.view.Get(rs.ctx, key)
	if err != nil {
		return err
	}
	if o == nil {
		return missingReference(group, "metadata.annotations", key, "create it, or correct credential-from")
	}
	_, _, err = rs.readAzureSecret(o)
	return err
}

func (rp *reporter) addAzureCredential(o *object.Object, c *object.AzureSecret, federation *plan.Federation) {
	rp.checkCertificate(o, c.NotAfter)
	if federation != nil {
		rp.addTrust(o, c.ClientID, federation)
	}
}

func (rp *reporter) addTrust(o *object.Object, principal string, f *plan.Federation) {
	trust := Trust{Object: o.Name, Principal: principal, Subject: f.Subject(), Audiences: slices.Clone(f.Audiences)}
	if !f.IsBrokers() {
		trust.Issuer = rp.resolution.reader.Issuer(rp.resolution.ctx, f)
		rp.checkServiceAccount(o, f)
	}
	rp.Trust = append(rp.Trust, trust)
}

func (rp *reporter) addNamespace(t *tenant) {
	entry := NamespaceReport{Name: t.name, AWS: []string{}, Callers: []string{}}
	choose := func(req Request) (*plan.Plan, error) {
		rs := rp.begin(rp.resolution.Resolver, req)
		rs.grants = everything
		return rs.chooseCredential()
	}
	switch p, err := choose(Request{namespace: t.name, cloud: plan.CloudAzure}); {
	case err != nil:
		entry.AzureRefusal = refusal.From(err).Reason
	case rp.unreadable[p.Azure().Source] != nil:
		entry.Azure, entry.AzureMethod = p.Azure().Source, "unreadable"
	default:
		entry.Azure, entry.AzureMethod = p.Azure().Source, methodName(p.Azure().Method)
	}
	for _, o := range t.identities {
		if _, err := choose(Request{namespace: t.name, cloud: plan.CloudAWS, aws: awsRequest{identity: o.Key}}); err != nil {
			rp.addRefusalIn(t.name, o, refusal.From(err))
		} else {
			entry.AWS = append(entry.AWS, o.Name)
		}
	}
	for _, o := range t.grants {
		if g := o.Grant; !g.ExplainOnly && g.CoversACloud() {
			for _, caller := range g.Callers {
				entry.Callers = append(entry.Callers, strings.Replace(caller, object.NamespaceSegment, t.name, 1))
			}
		}
	}
	slices.Sort(entry.Callers)
	entry.Callers = slices.Compact(entry.Callers)
	rp.Namespaces = append(rp.Namespaces, entry)

	search := rp.searchAccess(t)
	rp.Access = append(rp.Access, search.found...)
	for _, failure := range search.ambiguous {
		rp.addAmbiguousRole(failure)
	}
}

func describeGrant(o *object.Object) GrantReport {
	g := o.Grant
	allows := []string{}
	add := func(allowed bool, what string) {
		if allowed {
			allows = append(allows, what)
		}
	}
	addEach := func(prefix string, names []string) {
		for _, name := range names {
			allows = append(allows, prefix+name)
		}
	}
	add(g.ExplainOnly, "explaining only")
	add(g.Azure, "Azure")
	add(g.AllowGlobal, "the global credential")
	addEach("shared identity ", g.AllowIdentities)
	addEach("scope ", g.Resources)
	add(g.AWS, "AWS")
	addEach("source ", g.AllowSources)
	addEach("role ", g.AWSRoleIdentities)
	add(g.AllowEnrollment, "enrollment")
	add(g.AllowSTSEndpoint, "the STS endpoint")
	add(g.AllowStatus, "status")
	return GrantReport{Name: o.Key.Name, Callers: g.Callers, Namespaces: g.Namespaces.String(), Allows: allows}
}
