package object

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

const placeholderHint = ", with no placeholder but " + NamespaceSegment

// withSampleNamespace lets a value be checked before its namespace is known. Any other
// brace remains, and fails that check.
func withSampleNamespace(value string) string {
	return strings.ReplaceAll(value, NamespaceSegment, "ns")
}

func hasPlaceholder(role *plan.Role) bool {
	has := func(value string) bool { return strings.Contains(value, NamespaceSegment) }
	return has(role.SessionName) || has(role.SourceIdentity) || slices.ContainsFunc(role.Tags, func(tag plan.Tag) bool { return has(tag.Value) })
}

// warnOfLiteralPlaceholder names the fields that have {namespace} and do not fill it in. A policy
// that was meant to keep namespaces apart would give them all the same resources.
func warnOfLiteralPlaceholder(o *Object, role *plan.Role) {
	warn := func(field, value string) {
		if strings.Contains(value, NamespaceSegment) {
			o.warn(CodeLiteralPlaceholder, field, "has %s, which is filled in only in sessionName, sourceIdentity and a tag's value: "+
				"set a tag, and write ${aws:PrincipalTag/KEY} in the policy", NamespaceSegment)
		}
	}
	warn("spec.roleARN", role.ARN.Text)
	warn("spec.inlinePolicy", role.InlinePolicy)
	warn("spec.policyARNs", strings.Join(role.PolicyARNs, " "))
}

// FillInNamespace returns a copy of role with namespace in place of each {namespace}.
// A value that no longer fits is a problem. It is never cut, since two namespaces could
// then get the same value.
func FillInNamespace(role *plan.Role, namespace string) (*plan.Role, Problems) {
	var problems Problems
	fillName := func(field, name string) string {
		name = strings.ReplaceAll(name, NamespaceSegment, namespace)
		if name != "" && (len(name) < minSessionName || len(name) > maxSessionName) {
			problems.Add(field, "has %d characters for namespace %s, and STS takes %d to %d: change the text around %s",
				len(name), namespace, minSessionName, maxSessionName, NamespaceSegment)
		}
		return name
	}
	filled := *role
	filled.SessionName = fillName("spec.sessionName", role.SessionName)
	filled.SourceIdentity = fillName("spec.sourceIdentity", role.SourceIdentity)
	filled.Tags = slices.Clone(role.Tags)
	for i, tag := range role.Tags {
		filled.Tags[i].Value = strings.ReplaceAll(tag.Value, NamespaceSegment, namespace)
		if length := utf8.RuneCountInString(filled.Tags[i].Value); length > maxTagValue {
			problems.Add(strict.FieldPath("spec.tags", tag.Key), "has %d characters for namespace %s, and STS takes at most %d: shorten it",
				length, namespace, maxTagValue)
		}
	}
	return &filled, problems
}
