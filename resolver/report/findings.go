package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
)

// Finding is something wrong with a file or an object.
type Finding struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Object  string `json:"object,omitempty"`
	Field   string `json:"field,omitempty"`
	Message string `json:"message"`
	// Code names the kind of finding. Unlike Message, it never changes.
	Code string `json:"code"`
	// Existing says that the old version in a diff has the finding too.
	Existing bool `json:"existing,omitempty"`
}

// The codes of findings, besides those of an object's own warnings. Each is permanent, and is listed
// in docs/reference/check.md.
const (
	CodeUnusableFile     = "unusable-file"
	codeInvalidObject    = "invalid-object"
	codeMissingReference = "missing-reference"

	CodeSkipped               = "skipped"
	codeAmbiguousRole         = "ambiguous-role"
	codeDisabled              = "disabled"
	codeEmptyInput            = "empty-input"
	codeListenersDiffer       = "listeners-differ"
	codeMissingNamespace      = "missing-namespace"
	codeMissingServiceAccount = "missing-service-account"
	codeNearName              = "near-name"
	codeNoDefaultAction       = "no-default-action"
	codeNoGrant               = "no-grant"
	codeNotAdmitted           = "not-admitted"
	codeNotReadyForEntra      = "not-ready-for-entra"
	codeSessionRefused        = "session-refused"
	codeSharedFederation      = "shared-federation"
	codeSuspectValue          = "suspect-value"
	codeUnmarkedJumpRole      = "unmarked-jump-role"
	codeUnprovenVault         = "unproven-vault"

	codeUnreadableSecret = "unreadable-secret"
)

// add reports a finding once, however many objects or namespaces lead to it. o may be nil.
func (rp *Report) add(list *[]Finding, o *object.Object, code, field, message string) {
	f := Finding{Code: code, Field: field, Message: message}
	if o != nil {
		f.Object = o.Name
	}
	if o != nil && o.Origin != nil {
		f.File, f.Line = o.Origin.File, o.Origin.Line(field)
	}
	if !rp.reported[f] {
		rp.reported[f] = true
		*list = append(*list, f)
	}
}

func (rp *Report) warn(o *object.Object, code, field, format string, args ...any) {
	rp.add(&rp.Warnings, o, code, field, fmt.Sprintf(format, args...))
}

func (rp *Report) addRefusal(o *object.Object, v resolver.Verdict) {
	switch v.Refusal.Reason {
	case brokerv1.ReasonCredentialDisabled:
		rp.addProblems(&rp.Warnings, codeDisabled, o, v)
	case brokerv1.ReasonNamespaceNotAllowed:
		rp.addProblems(&rp.Warnings, codeNotAdmitted, o, v)
	case brokerv1.ReasonCredentialNotFound:
		rp.addProblems(&rp.Errors, codeMissingReference, o, v)
	default:
		rp.addProblems(&rp.Errors, codeInvalidObject, o, v)
	}
}

// addProblems reports a refusal on the object at fault, which is o or an object that o depends on.
func (rp *Report) addProblems(list *[]Finding, code string, o *object.Object, v resolver.Verdict) {
	if v.Faulty == nil {
		rp.add(list, o, code, "", strings.TrimPrefix(v.Refusal.Message, o.Name+" "))
		return
	}
	texts := map[string]string{}
	if v.Faulty.Manifest != nil {
		strict.Walk("", v.Faulty.Manifest.Object, func(path string, value any) { texts[path], _ = value.(string) })
	}
	for _, p := range v.Problems {
		rp.add(list, v.Faulty, code, p.Field, cmp.Or(text.Mangled(texts[p.Field]), p.Message))
	}
}

// markExisting sets Existing on the findings that before has too, wherever in its files.
func (rp *Report) markExisting(before *Report) {
	unplaced := func(f Finding) Finding {
		f.File, f.Line = "", 0
		return f
	}
	counts := map[Finding]int{}
	for _, f := range slices.Concat(before.Errors, before.Warnings, before.Notes) {
		counts[unplaced(f)]++
	}
	for _, list := range [][]Finding{rp.Errors, rp.Warnings, rp.Notes} {
		for i, f := range list {
			list[i].Existing = counts[unplaced(f)] > 0
			counts[unplaced(f)]--
		}
	}
}
