package check

import (
	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/report"
)

// document is the JSON output. A list is never null.
type document struct {
	Errors     []report.Finding `json:"errors"`
	Warnings   []report.Finding `json:"warnings"`
	Namespaces []namespaceRow   `json:"namespaces"`
	Grants     []grantRow       `json:"grants"`
	Trust      []report.Trust   `json:"trust"`
	Sources    []string         `json:"sources"`
	Notes      []report.Finding `json:"notes"`
	Access     []accessRow      `json:"access"`
	// Diff has the keys gains and losses.
	Diff map[string][]changeRow `json:"diff,omitempty"`
}

type namespaceRow struct {
	Name         string          `json:"name"`
	Azure        string          `json:"azure,omitempty"`
	AzureMethod  string          `json:"azure_method,omitempty"`
	AzureRefusal brokerv1.Reason `json:"azure_refusal,omitempty"`
	AWS          []string        `json:"aws"`
	Callers      []string        `json:"callers"`
}

type grantRow struct {
	Name       string   `json:"name"`
	Callers    []string `json:"callers"`
	Namespaces string   `json:"namespaces"`
	Allows     []string `json:"allows"`
}

type accessRow struct {
	Caller     string `json:"caller"`
	Via        string `json:"via"`
	Namespace  string `json:"namespace"`
	Source     string `json:"source,omitempty"`
	Identity   string `json:"identity"`
	Scope      string `json:"scope,omitempty"`
	NarrowedBy string `json:"narrowed_by,omitempty"`
	Login      string `json:"login,omitempty"`
}

type changeRow struct {
	Source     string               `json:"source"`
	Identity   string               `json:"identity"`
	Fields     []report.FieldChange `json:"fields"`
	Gained     []accessRow          `json:"gained"`
	Lost       []accessRow          `json:"lost"`
	SharedWith []report.Holder      `json:"shared_with"`
}

func (r *result) document() document {
	d := document{
		Errors: notNil(r.Errors), Warnings: notNil(r.Warnings), Notes: notNil(r.Notes), Trust: notNil(r.Trust), Sources: notNil(r.Sources),
		Grants: mapSlice(r.Grants, describeGrant), Access: mapSlice(r.Access, newAccessRow),
		Namespaces: mapSlice(r.Namespaces, func(ns report.Namespace) namespaceRow {
			return namespaceRow{ns.Name, ns.Azure, methodOf(ns), ns.AzureRefusal, notNil(ns.AWS), notNil(ns.Callers)}
		}),
	}
	if r.diff != nil {
		d.Diff = map[string][]changeRow{"gains": mapSlice(r.diff.Gains, newChangeRow), "losses": mapSlice(r.diff.Losses, newChangeRow)}
	}
	return d
}

func newAccessRow(a report.Access) accessRow {
	return accessRow{a.Caller, a.Via.String(), a.Namespace, a.Source, identityOf(a), a.Scope, a.NarrowedBy, a.Login}
}

func newChangeRow(c *report.Change) changeRow {
	return changeRow{
		Source: c.Object.String(), Identity: describeIdentity(c.Identity), Fields: notNil(c.Fields),
		Gained: mapSlice(c.Gained, newAccessRow), Lost: mapSlice(c.Lost, newAccessRow), SharedWith: notNil(c.SharedWith),
	}
}

func notNil[T any](list []T) []T { return append([]T{}, list...) }
