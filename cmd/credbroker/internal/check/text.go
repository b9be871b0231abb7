package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/group"
	"github.com/credbroker/credbroker/resolver"
)

// text leads with the problems. picked is the namespace to show in full, if any.
func (r *result) text(picked string) string {
	var p page
	p.findings("error", r.Errors, picked)
	p.findings("warning", r.Warnings, picked)
	p.findings("note", r.Notes, picked)
	p.endSection()
	if r.Diff != nil {
		p.changes("+", r.Diff.Gains)
		p.changes("-", r.Diff.Losses)
		return p.String()
	}
	p.namespaces(r.Report, picked != "")
	if picked == "" {
		p.grants(r.Grants)
	}
	p.trust(r.Trust)
	return p.String()
}

// findings prints findings with the same code and field as one group, except those about the picked namespace.
func (p *page) findings(severity string, findings []resolver.Finding, picked string) {
	type kind struct {
		code, field string
		picked      bool
	}
	kindOf := func(f resolver.Finding) kind {
		words := strings.FieldsFunc(f.Object+" "+f.Message, func(r rune) bool { return strings.ContainsRune(" /,:", r) })
		return kind{f.Code, f.Field, slices.Contains(words, picked)}
	}
	for _, alike := range group.By(findings, kindOf) {
		limit := len(alike)
		if limit > shown+1 && !kindOf(alike[0]).picked {
			limit = shown
		}
		for _, f := range alike[:limit] {
			p.WriteString(describeFinding(severity, f))
		}
		if rest := len(alike) - limit; rest > 0 {
			p.line(1, fmt.Sprintf("and %d more [%s], which --output json lists", rest, alike[0].Code))
		}
	}
}

// describeFinding returns one line that starts with FILE:LINE, which editors and CI systems link.
func describeFinding(severity string, f resolver.Finding) string {
	var place string
	switch {
	case f.Line > 0:
		place = fmt.Sprintf("%s:%d: ", f.File, f.Line)
	case f.File != "":
		place = f.File + ": "
	}
	text := strings.TrimSpace(f.Field + " " + f.Message)
	if f.Object != "" {
		text = f.Object + ": " + text
	}
	return output.Printable(place+severity+": "+text+" ["+f.Code+"]") + "\n"
}

// changes groups only rows that differ in nothing but their namespace, so no identity is hidden.
func (p *page) changes(sign string, rows []resolver.AccessRow) {
	general := func(a resolver.AccessRow) resolver.AccessRow {
		if a.Namespace != "" {
			a.Caller, a.Source = generalize(a.Caller, a.Namespace), generalize(a.Source, a.Namespace)
			a.Identity = strings.ReplaceAll(a.Identity, `="`+a.Namespace+`"`, `="{namespace}"`) // a tag's value
			a.Namespace = ""
		}
		return a
	}
	type change struct {
		where string
		resolver.AccessRow
	}
	changes := mapSlice(fold(rows, general), func(alike []resolver.AccessRow) change {
		c := change{alike[0].Rule, alike[0]}
		if c.Namespace != "" {
			c.where = namespaceHeading(mapSlice(alike, func(a resolver.AccessRow) string { return a.Namespace }))
			if c.Rule != "" {
				c.where += " (" + c.Rule + ")"
			}
		}
		if len(alike) > 1 {
			c.AccessRow = general(c.AccessRow)
		}
		return c
	})
	for _, place := range group.By(changes, func(c change) string { return c.where }) {
		p.line(0, place[0].where)
		for _, caller := range group.By(place, func(c change) [2]string { return [2]string{c.Caller, c.Via} }) {
			p.line(1, describeCaller(caller[0].Caller, caller[0].Via))
			for _, c := range caller {
				p.line(2, sign+" "+describeAccess(c.AccessRow))
			}
		}
		p.endSection()
	}
}

func namespaceHeading(names []string) string {
	if len(names) == 1 {
		return "namespace " + names[0]
	}
	return "namespaces " + abbreviate(names)
}

func describeCaller(caller string, methods ...string) string {
	if caller == "" {
		return "each caller whose grant allows it"
	}
	return caller + " (" + strings.Join(methods, ", ") + ")"
}

func describeAccess(a resolver.AccessRow) string {
	text := a.Identity
	if a.Source != "" {
		text = a.Source + ": " + text
	}
	if a.Scope != "" {
		text += ", scope " + a.Scope
	}
	return text
}

// grants prints grants with the same permissions as one group, whichever namespaces they cover.
func (p *page) grants(grants []resolver.GrantReport) {
	callers := func(g resolver.GrantReport) []string {
		return mapSlice(g.Callers, func(caller string) string { return generalize(caller, g.Namespaces) })
	}
	for _, alike := range fold(grants, func(g resolver.GrantReport) string { return fmt.Sprint(callers(g), g.Allows) }) {
		first := alike[0]
		heading := "grant " + first.Name
		if len(alike) > 1 {
			heading, first.Callers = "grants "+abbreviate(mapSlice(alike, func(g resolver.GrantReport) string { return g.Name })), callers(first)
		}
		var namespaces []string
		for _, g := range alike {
			namespaces = append(namespaces, strings.Split(g.Namespaces, ", ")...)
		}
		p.line(0, heading)
		p.line(1, "callers: "+abbreviate(first.Callers))
		p.line(1, "for:     "+abbreviate(namespaces))
		p.line(1, "allows:  "+cmp.Or(strings.Join(first.Allows, ", "), "nothing"))
		p.endSection()
	}
}

func (p *page) trust(trusts []resolver.Trust) {
	subject := func(t resolver.Trust) string {
		return strings.Replace(t.Subject, "serviceaccount:"+namespaceOf(t.Object)+":", "serviceaccount:{namespace}:", 1)
	}
	for _, alike := range fold(trusts, func(t resolver.Trust) string { return fmt.Sprint(subject(t), t.Audiences, t.Issuer) }) {
		t := alike[0]
		if len(alike) > 1 {
			t.Subject, t.Principal = subject(t), abbreviate(mapSlice(alike, func(t resolver.Trust) string { return t.Principal }))
		}
		p.line(0, "the cloud must let "+cmp.Or(t.Subject, "the broker's ServiceAccount"))
		p.line(1, "act as:   "+t.Principal)
		p.line(1, "audience: "+strings.Join(t.Audiences, ","))
		p.line(1, "issuer:   "+cmp.Or(t.Issuer, "the cluster's"))
		p.endSection()
	}
}
