package check

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/internal/group"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/report"
)

// text leads with the problems. picked is the namespace to show in full, if any.
func (r *result) text(picked string) string {
	var p page
	p.findings("error", onlyNew(r.Errors), picked)
	p.findings("warning", onlyNew(r.Warnings), picked)
	p.findings("note", onlyNew(r.Notes), picked)
	p.endSection()
	if r.diff != nil {
		p.changes("+", r.diff.Gains)
		p.changes("-", r.diff.Losses)
		return p.String()
	}
	p.namespaces(r.Report, picked != "")
	if picked == "" {
		p.grants(mapSlice(r.Grants, describeGrant))
	}
	p.trust(r.Trust)
	return p.String()
}

// findings prints findings with the same code and field as one group, except those about the picked namespace.
func (p *page) findings(severity string, findings []report.Finding, picked string) {
	type kind struct {
		code, field string
		picked      bool
	}
	kindOf := func(f report.Finding) kind {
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
func describeFinding(severity string, f report.Finding) string {
	var place string
	switch {
	case f.Line > 0:
		place = fmt.Sprintf("%s:%d: ", f.File, f.Line)
	case f.File != "":
		place = f.File + ": "
	}
	message := strings.TrimSpace(f.Field + " " + f.Message)
	if f.Object != "" {
		message = f.Object + ": " + message
	}
	return text.Printable(place+severity+": "+message+" ["+f.Code+"]") + "\n"
}

func namespaceHeading(names []string) string {
	if len(names) == 1 {
		return "namespace " + names[0]
	}
	return "namespaces " + abbreviate(names)
}

// grants prints grants with the same permissions as one group, whichever namespaces they cover.
func (p *page) grants(grants []grantRow) {
	callers := func(g grantRow) []string {
		return mapSlice(g.Callers, func(caller string) string { return generalize(caller, g.Namespaces) })
	}
	for _, alike := range fold(grants, func(g grantRow) string { return fmt.Sprint(callers(g), g.Allows) }) {
		first := alike[0]
		heading := "grant " + first.Name
		if len(alike) > 1 {
			heading, first.Callers = "grants "+abbreviate(mapSlice(alike, func(g grantRow) string { return g.Name })), callers(first)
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

func (p *page) trust(trusts []report.Trust) {
	subject := func(t report.Trust) string {
		return strings.Replace(t.Subject, "serviceaccount:"+namespaceOf(t.Object)+":", "serviceaccount:{namespace}:", 1)
	}
	for _, alike := range fold(trusts, func(t report.Trust) string { return fmt.Sprint(subject(t), t.Audiences, t.Issuer) }) {
		t := alike[0]
		if len(alike) > 1 {
			t.Subject, t.Principal = subject(t), abbreviate(mapSlice(alike, func(t report.Trust) string { return t.Principal }))
		}
		p.line(0, "the cloud must let "+cmp.Or(t.Subject, "the broker's ServiceAccount"))
		p.line(1, "act as:   "+t.Principal)
		p.line(1, "audience: "+strings.Join(t.Audiences, ","))
		p.line(1, "issuer:   "+cmp.Or(t.Issuer, "the cluster's"))
		p.endSection()
	}
}
