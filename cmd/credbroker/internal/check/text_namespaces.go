package check

import (
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/internal/group"
	"github.com/credbroker/credbroker/resolver/report"
)

// maxNamespaceBlocks bounds the overview of an input in which few namespaces are alike.
const maxNamespaceBlocks = 20

// overview describes what callers can get in each namespace of a report.
type overview struct {
	access   map[string][]report.Access // by namespace
	isSource map[string]bool
	users    map[string]int // how many namespaces each AWS identity admits
	detailed bool
}

func (p *page) namespaces(rp *report.Report, detailed bool) {
	o := overview{access: map[string][]report.Access{}, isSource: map[string]bool{}, users: map[string]int{}, detailed: detailed}
	for _, a := range rp.Access {
		o.access[a.Namespace] = append(o.access[a.Namespace], a)
	}
	for _, source := range rp.Sources {
		o.isSource[source] = true
	}
	for _, ns := range rp.Namespaces {
		for _, identity := range ns.AWS {
			o.users[identity]++
		}
	}

	nameOf := func(ns report.Namespace) string { return ns.Name }
	groups := fold(rp.Namespaces, func(ns report.Namespace) string { return o.describe(ns, true) })
	var omitted []string
	for i, alike := range groups {
		if i >= maxNamespaceBlocks {
			omitted = append(omitted, mapSlice(alike, nameOf)...)
			continue
		}
		p.line(0, namespaceHeading(mapSlice(alike, nameOf)))
		p.WriteString(o.describe(alike[0], len(alike) > 1))
		p.endSection()
	}
	if len(omitted) > 0 {
		p.line(0, namespaceHeading(omitted)+": not shown, so pick one with --namespace")
		p.endSection()
	}
}

// describe lists each credential under the callers that can get it. With general, it leaves out
// the names that are particular to the namespace, so that alike namespaces read the same.
func (o *overview) describe(ns report.Namespace, general bool) string {
	var p page
	granted := map[string]bool{}
	type offer struct {
		caller, via string
		items       []string
	}
	var offers []offer
	for _, rows := range group.By(o.access[ns.Name], func(a report.Access) [2]string { return [2]string{a.Caller, a.Via.String()} }) {
		next := offer{caller: rows[0].Caller, via: rows[0].Via.String()}
		if general {
			next.caller = generalize(next.caller, ns.Name)
		}
		for _, a := range rows {
			granted[a.Source] = true
			a.Source = o.label(ns, a.Source, general)
			switch {
			case o.detailed || a.Source == "":
				a.Source = describeAccess(a)
			case a.Login != "":
				a.Source += ": logins"
			case a.NarrowedBy != "":
				a.Source += ": a narrowed session"
			}
			next.items = append(next.items, a.Source)
		}
		next.items = distinct(next.items)
		offers = append(offers, next)
	}
	for _, same := range group.By(offers, func(f offer) string { return fmt.Sprint(f.items) }) {
		for _, methods := range group.By(same, func(f offer) string { return f.caller }) {
			p.line(1, describeCaller(methods[0].caller, mapSlice(methods, func(f offer) string { return f.via })...))
		}
		for _, item := range same[0].items {
			p.line(2, item)
		}
	}

	var unused []string
	for _, source := range append([]string{ns.Azure}, ns.AWS...) {
		if source != "" && !granted[source] {
			unused = append(unused, o.label(ns, source, general))
		}
	}
	if len(unused) > 0 {
		p.line(1, "granted to no caller")
	}
	for _, item := range distinct(unused) {
		p.line(2, item)
	}
	if ns.Azure == "" {
		p.line(1, "no default Azure credential ("+string(ns.AzureRefusal)+")")
	}
	return p.String()
}

func (o *overview) label(ns report.Namespace, source string, general bool) string {
	text := source
	switch kind, _, _ := strings.Cut(source, "/"); {
	case general && o.users[source] == 1:
		text = kind + " of its own"
	case general:
		text = generalize(source, ns.Name)
	}
	switch {
	case o.isSource[source]:
		text += " (source)"
	case source != "" && source == ns.Azure:
		text += " (" + methodOf(ns) + "), the default"
	}
	return text
}
