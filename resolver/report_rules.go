package resolver

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// An object's offers are the AccessRow rows that it gives to any namespace that it applies to. A rule
// is an offer to namespaces that are not in the input, which are described by name or by labels.

// ruleSet maps each rule to the label conditions that its Rule field describes. Grants and
// identities have separate rules and are not paired up, since any two selectors may overlap.
type ruleSet map[AccessRow][]string

const listedRule = "listed, and not in the input"

func describeRule(conditions []string) string {
	if len(conditions) == 0 {
		return "any other namespace"
	}
	return "any other namespace labelled " + strings.Join(conditions, ",")
}

func (inv *inventory) listRules() ruleSet {
	rules := ruleSet{}
	for _, o := range inv.objects {
		var conditions, absent []string
		reachesOthers := o.Key == inv.resolution.globalSecret
		if set, _ := admitted(o); set != nil {
			conditions, reachesOthers = set.Requirements()
			absent = slices.DeleteFunc(slices.Clone(set.Listed()), func(name string) bool { return inv.byName[name] != nil })
		}
		if !reachesOthers && len(absent) == 0 {
			continue
		}
		for _, row := range inv.offers(o) {
			if reachesOthers {
				row.Rule = describeRule(conditions)
				rules[row] = conditions
			}
			for _, name := range absent {
				row.Namespace, row.Rule = name, listedRule
				rules[row] = nil
			}
		}
	}
	return rules
}

// notIn returns, sorted, the rules that other does not include. other includes a rule if it has the
// same rule, or the same offer with one label condition fewer or with none.
func (rules ruleSet) notIn(other ruleSet) []AccessRow {
	var rest []AccessRow
	for row, conditions := range rules {
		has := func(conditions []string) bool {
			wider := row
			wider.Namespace, wider.Rule = "", describeRule(conditions)
			_, ok := other[wider]
			return ok
		}
		_, covered := other[row]
		covered = covered || has(nil)
		for i := range conditions {
			covered = covered || has(slices.Concat(conditions[:i], conditions[i+1:]))
		}
		if !covered {
			rest = append(rest, row)
		}
	}
	slices.SortFunc(rest, compareAccess)
	return rest
}

// offers returns the offers of a grant, an identity or a Secret.
func (inv *inventory) offers(o *object.Object) (rows []AccessRow) {
	rs := inv.resolution
	addAzure := func(c *object.AzureSecret) {
		for _, tenantID := range append([]string{c.TenantID}, c.AdditionalTenants...) {
			rows = append(rows, AccessRow{Source: o.Name, Identity: inv.describeAzure(o.Name, tenantID, c.SubscriptionID, c.ClientID)})
		}
	}
	switch {
	case o.Grant != nil:
		for _, caller := range o.Grant.Callers {
			for _, via := range listAccessMethods(o.Grant, caller) {
				who := AccessRow{Caller: caller, Via: via}
				rows = append(rows, statusPermissions(who, o.Grant)...)
				for _, p := range rs.permissionsOf(who, o.Grant) {
					rows = append(rows, p.AccessRow)
				}
			}
		}
	case o.Secret != nil:
		switch c, _, err := rs.readAzureSecret(o); {
		case err != nil:
		case c.SharedIdentity != "":
			rows = append(rows, AccessRow{Source: o.Name, Identity: sharedIdentityKey(c.SharedIdentity).String() + ", subscription " + c.SubscriptionID})
		default:
			addAzure(c)
		}
	case o.AzureIdentity != nil:
		if c, _, err := rs.readSharedIdentity(o); err == nil {
			addAzure(c)
		}
	default:
		chain, err := rs.followSources([]*object.Object{o})
		if err != nil {
			return nil
		}
		if p, err := rs.planChain(chain); err == nil {
			row := AccessRow{Source: o.Name, Identity: inv.describeAWS(p)}
			if rs.checkSourceGranted(o) != nil {
				row.Identity += ", as a source"
			}
			rows = append(rows, row)
		}
	}
	return rows
}

// permission is one thing that a grant allows.
type permission struct {
	AccessRow
	// credential is the Secret or the identity that is allowed. Zero means every AWS identity.
	credential object.Key
}

func (r *Resolver) permissionsOf(who AccessRow, g *object.Grant) (permissions []permission) {
	add := func(what, scope string, credential object.Key) {
		who.Identity, who.Scope = what, scope
		permissions = append(permissions, permission{who, credential})
	}
	if g.ExplainOnly {
		return nil
	}
	for _, name := range g.AWSRoleIdentities {
		key := object.Key{Kind: v1alpha1.KindAWSClusterRoleIdentity, Name: name}
		add(key.String(), "", key)
	}
	if who.Via == viaSTSEndpoint {
		return permissions
	}
	if g.AWS {
		add("each AWS identity that admits the namespace", "", object.Key{})
	}
	for _, source := range g.AllowSources {
		kind, name, _ := strings.Cut(source, "/")
		add("the source identity "+source, "", object.Key{Kind: kind, Name: name})
	}
	for _, resource := range azureResources(g) {
		scope := r.scopeOf(resource)
		add("the namespace's own Azure credentials", scope, secretKey(who.Namespace, namespaceSecretName))
		if g.AllowGlobal {
			add("the global Azure credential", scope, r.globalSecret)
		}
		for _, name := range g.AllowIdentities {
			add(sharedIdentityKey(name).String(), scope, sharedIdentityKey(name))
		}
	}
	return permissions
}
