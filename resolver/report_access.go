package resolver

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// AccessRow is one thing that one caller can get for one namespace.
type AccessRow struct {
	// Caller and Via are empty in a Rule of an identity, which holds for every granted caller.
	Caller string `json:"caller,omitempty"`
	// Via is the caller's access method: "certificate", "socket", "enrollment" or "sts-endpoint".
	Via       string `json:"via,omitempty"`
	Namespace string `json:"namespace,omitempty"`
	// Rule is set only by Diff. It marks a row about namespaces or credentials that are not among the objects.
	Rule string `json:"rule,omitempty"`
	// Source is the Secret or the identity. It is empty if Identity describes a grant's permission.
	Source string `json:"source,omitempty"`
	// Identity describes the cloud identity, and what narrows it, for people to read.
	Identity string `json:"identity"`
	// Scope is set for Azure.
	Scope string `json:"scope,omitempty"`
}

const (
	viaCertificate = "certificate"
	viaSocket      = "socket"
	viaEnrollment  = "enrollment"
	viaSTSEndpoint = "sts-endpoint"
)

func compareAccess(a, b AccessRow) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Caller, b.Caller), cmp.Compare(a.Via, b.Via),
		cmp.Compare(a.Source, b.Source), cmp.Compare(a.Identity, b.Identity), cmp.Compare(a.Scope, b.Scope))
}

// serviceAccountCaller matches the callers that can enroll or use the STS endpoint, in any trust
// domain. Its group is the ServiceAccount's namespace.
var serviceAccountCaller = regexp.MustCompile(`^spiffe://[^/]+/ns/([^/]+)/sa/[^/]+$`)

// listAccessMethods returns the values of Via that a grant allows for one of its callers.
func listAccessMethods(g *object.Grant, caller string) []string {
	if strings.HasPrefix(caller, "local:") {
		return []string{viaSocket}
	}
	methods := []string{viaCertificate}
	isServiceAccount := (g.AllowEnrollment || g.AllowSTSEndpoint) && serviceAccountCaller.MatchString(caller)
	if isServiceAccount && g.AllowEnrollment {
		methods = append(methods, viaEnrollment)
	}
	if isServiceAccount && g.AllowSTSEndpoint {
		methods = append(methods, viaSTSEndpoint)
	}
	return methods
}

// accessSearch finds what callers can get in one namespace. Grants only suggest the requests to
// try: the code that serves requests decides each one.
type accessSearch struct {
	*inventory
	tenant *tenant
	found  []AccessRow
	// callers maps each caller and access method to its grants in the namespace.
	callers map[AccessRow][]*object.Grant
	// ambiguous holds the STS endpoint's refusals to choose between roles with one ARN.
	ambiguous []*refusal.Error
}

func (inv *inventory) searchAccess(t *tenant) *accessSearch {
	s := &accessSearch{inventory: inv, tenant: t, callers: map[AccessRow][]*object.Grant{}}
	for _, o := range t.grants {
		for _, pattern := range o.Grant.Callers {
			caller := strings.Replace(pattern, object.NamespaceSegment, t.name, 1)
			for _, via := range listAccessMethods(o.Grant, caller) {
				who := AccessRow{Caller: caller, Via: via, Namespace: t.name}
				if s.canAsk(who) {
					s.callers[who] = append(s.callers[who], o.Grant)
				}
			}
		}
	}
	for _, who := range slices.SortedFunc(maps.Keys(s.callers), compareAccess) {
		s.tryCaller(who, s.callers[who])
	}
	slices.SortFunc(s.found, compareAccess)
	s.found = slices.Compact(s.found)
	return s
}

// canAsk makes the checks that the enrollment listener and the STS endpoint make first.
func (s *accessSearch) canAsk(who AccessRow) bool {
	if who.Via != viaEnrollment && who.Via != viaSTSEndpoint {
		return true
	}
	ownNamespace := serviceAccountCaller.FindStringSubmatch(who.Caller)[1]
	if who.Via == viaSTSEndpoint {
		return ownNamespace == who.Namespace
	}
	return s.resolution.CheckEnrollment(s.resolution.ctx, who.Caller, ownNamespace) == nil
}

func (s *accessSearch) tryCaller(who AccessRow, grants []*object.Grant) {
	r := s.resolution.For(map[string]Access{viaEnrollment: Enrolled, viaSTSEndpoint: STSEndpoint}[who.Via])
	var resources []string
	for _, g := range grants {
		resources = append(resources, azureResources(g)...)
		s.found = append(s.found, statusPermissions(who, g)...)
	}
	for _, resource := range slices.Compact(slices.Sorted(slices.Values(resources))) {
		s.tryAzure(r, who, azureRequest{resource: resource})
		for _, secret := range s.tenant.secrets {
			s.tryAzure(r, who, azureRequest{resource: resource, credentialFrom: secret.Key.Name})
		}
	}
	for _, identity := range s.tenant.identities {
		if slices.ContainsFunc(grants, func(g *object.Grant) bool { return g.CoversAWSIdentity(identity.Key) }) {
			s.tryAWS(r, who, identity)
		}
	}
}

// azureResources returns the resources that a grant allows Azure tokens for. "" is Azure Resource Manager.
func azureResources(g *object.Grant) []string {
	if !g.Azure || g.ExplainOnly {
		return nil
	}
	return append([]string{""}, g.Resources...)
}

func (r *Resolver) scopeOf(resource string) string {
	if resource == "" || slices.Contains(r.armResources, resource) {
		return r.armScope
	}
	return resource + object.DefaultScopeSuffix
}

func statusPermissions(who AccessRow, g *object.Grant) (rights []AccessRow) {
	if !g.AllowStatus || who.Via == viaSTSEndpoint {
		return nil
	}
	if g.Azure {
		who.Identity = "the status of Azure credentials"
		rights = append(rights, who)
	}
	if g.AWS || len(g.AWSRoleIdentities) > 0 {
		who.Identity = "the status of AWS credentials"
		rights = append(rights, who)
	}
	return rights
}

func (s *accessSearch) tryAzure(r *Resolver, who AccessRow, req azureRequest) {
	req.scope = r.scopeOf(req.resource)
	p, err := s.begin(r, Request{namespace: who.Namespace, cloud: plan.CloudAzure, azure: req}).resolve(who.Caller, false)
	if err != nil {
		return
	}
	who.Source, who.Scope = p.Azure().Source, req.scope
	for _, tenantID := range append([]string{p.Azure().TenantID}, p.AdditionalTenants...) {
		who.Identity = s.describeAzure(who.Source, tenantID, p.SubscriptionID, p.Azure().ClientID)
		if p.Shared && p.LastCredential != "" {
			who.Identity += ", named by Secret " + p.LastCredential
		}
		s.found = append(s.found, who)
	}
}

func (s *accessSearch) tryAWS(r *Resolver, who AccessRow, identity *object.Object) {
	p, err := s.begin(r, Request{namespace: who.Namespace, cloud: plan.CloudAWS, aws: awsRequest{identity: identity.Key}}).resolve(who.Caller, false)
	if err != nil {
		return
	}
	if r.access == STSEndpoint {
		if _, err := r.SelectRole(s.resolution.ctx, who.Caller, who.Namespace, p.AWS().Role.ARN.Text); err != nil {
			if failure := refusal.From(err); failure.Reason == brokerv1.ReasonCredentialInvalid {
				s.ambiguous = append(s.ambiguous, failure)
			}
			return
		}
	}
	who.Source, who.Identity = identity.Name, s.describeAWS(p.AWS())
	s.found = append(s.found, who)
}
