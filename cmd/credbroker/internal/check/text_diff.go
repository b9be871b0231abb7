package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/internal/group"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/report"
)

// factPhrases says how a change to each fact gives more.
var factPhrases = map[string]string{
	report.FactHidesGlobal:        "without it, the namespace falls to the global credential wherever a grant allows that",
	report.FactJumpRole:           "is no longer a jump role, so a grant needs no allowSources for it",
	report.FactReservesClientID:   "frees its client ID for tenants' own Secrets",
	report.FactStopsIdentity:      "no longer stops the shared identity that it stands for on the Entra endpoint",
	report.FactControllerIdentity: "without it, --aws-create-controller-identity creates one for all namespaces",
	report.FactUnreadable:         "has new content that cannot be read, and could be any identity",
}

// besideIdentity are the fields of a new credential that say who may use it, and where.
var besideIdentity = []string{"spec.allowedNamespaces", "spec.additionalTenants", object.KeyAdditionalTenants}

func (p *page) changes(sign string, changes []*report.Change) {
	for _, c := range changes {
		var heading phrases
		heading.addIf(c.Starts, "new")
		heading.addIf(c.Ends, "no longer in effect")
		heading.add("", describeIdentity(c.Identity))
		p.line(0, strings.TrimSuffix(sign+" "+c.Object.String()+": "+strings.Join(heading, ", "), ": "))
		for _, f := range c.Fields {
			if text := describeField(c, f); text != "" {
				p.line(1, text)
			}
		}
		for _, same := range group.By(c.SharedWith, func(h report.Holder) [2]string { return [2]string{h.Principal, h.Source} }) {
			namespaces := mapSlice(same, func(h report.Holder) string { return h.Namespace })
			p.line(1, fmt.Sprintf("shared with %s, where %s is %s", namespaceHeading(namespaces), same[0].Source, same[0].Principal))
		}
		p.affected("gives", c, c.Gained)
		p.affected("takes", c, c.Lost)
		p.endSection()
	}
}

// describeField returns "" for what the heading has said.
func describeField(c *report.Change, f report.FieldChange) string {
	switch phrase, isFact := factPhrases[f.Field]; {
	case isFact && f.Widens:
		return phrase
	case f.Field == report.FactInEffect, c.Starts && strings.HasPrefix(f.Field, "("):
		return ""
	case c.Starts && c.Identity != (report.Identity{}) && !slices.Contains(besideIdentity, f.Field):
		return ""
	case len(f.Added)+len(f.Removed) == 0 && c.Starts:
		return f.Field + " is set"
	case len(f.Added)+len(f.Removed) == 0:
		return f.Field + " changes"
	case len(f.Removed) == 0:
		return f.Field + " + " + strings.Join(f.Added, ", ")
	case len(f.Added) == 0:
		return f.Field + " - " + strings.Join(f.Removed, ", ")
	}
	return f.Field + " " + strings.Join(f.Removed, ", ") + " -> " + strings.Join(f.Added, ", ")
}

// affected names the credentials, the namespaces and the callers among rows.
func (p *page) affected(verb string, c *report.Change, rows []report.Access) {
	if len(rows) == 0 {
		return
	}
	namespaces := distinct(mapSlice(rows, func(a report.Access) string { return a.Namespace }))
	general := func(text, namespace string) string {
		if len(namespaces) == 1 {
			return text
		}
		return generalize(text, namespace)
	}
	sources := distinct(mapSlice(rows, func(a report.Access) string {
		if a.Source == c.Object.String() {
			return "it"
		}
		return cmp.Or(general(a.Source, a.Namespace), identityOf(a))
	}))
	p.line(1, fmt.Sprintf("%s %s in %s, for", verb, abbreviate(sources), namespaceHeading(namespaces)))
	callers := group.By(rows, func(a report.Access) string { return general(a.Caller, a.Namespace) })
	p.line(2, abbreviate(mapSlice(callers, func(same []report.Access) string {
		return describeCaller(general(same[0].Caller, same[0].Namespace), distinct(mapSlice(same, func(a report.Access) string { return a.Via.String() }))...)
	})))
}
