package object

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/plan"
)

const sessionPath = "spec.awsSession"

// Session is a grant's awsSession.
type Session struct {
	// PerNamespace says that a policy has NamespaceSegment.
	PerNamespace bool

	limits plan.Role // only its policies and its duration
}

// placeholderPattern matches what is meant as a placeholder. It matches neither JSON's braces nor
// IAM's variables, such as ${aws:username}.
var placeholderPattern = regexp.MustCompile(`\$?\{+\s*[\w.-]+\s*\}+`)

// parseSession returns nil for a session whose every limit has been lifted.
func parseSession(o *Object, spec *v1alpha1.AWSSession, raw any) *Session {
	s := &Session{limits: plan.Role{
		InlinePolicy: strings.TrimSpace(spec.InlinePolicy), PolicyARNs: spec.PolicyARNs,
		DurationSeconds: cmp.Or(spec.DurationSeconds, maxSessionSeconds),
	}}
	fields, _ := raw.(map[string]any)
	switch {
	case len(fields) == 0:
		o.Problems.Add(sessionPath, isBlank)
	case slices.Equal(spec.PolicyARNs, []string{v1alpha1.NoInlinePolicy}):
		s.limits.PolicyARNs = nil
	case fields["policyARNs"] != nil && len(spec.PolicyARNs) == 0:
		o.Problems.Add(sessionPath+".policyARNs", "is empty: list the policies, or write [none]")
	}
	checkSessionLimits(&o.Problems, sessionPath, fields, spec.DurationSeconds, &s.limits)
	s.limits.PolicyARNs = sortedSet(s.limits.PolicyARNs)

	// In a Deny, a misspelt placeholder would match nothing, and so deny nothing.
	for _, found := range placeholderPattern.FindAllString(s.limits.InlinePolicy+strings.Join(s.limits.PolicyARNs, " "), -1) {
		if s.PerNamespace = true; found != NamespaceSegment {
			o.Problems.Add(sessionPath, "has %.64q in a policy, and the only placeholder is %s", found, NamespaceSegment)
		}
	}
	if !s.HasPolicy() && s.limits.DurationSeconds == maxSessionSeconds {
		return nil
	}
	return s
}

// HasPolicy reports whether s limits more than the duration.
func (s *Session) HasPolicy() bool { return s.limits.HasPolicy() }

// Narrow returns a copy of role with the limits of s, and what STS would refuse in it. If s has a
// policy, role must have none.
func (s *Session) Narrow(role *plan.Role, namespace string) (narrowed *plan.Role, problems Problems) {
	narrowed = new(*role)
	narrowed.DurationSeconds = min(role.DurationSeconds, s.limits.DurationSeconds)
	if !s.HasPolicy() {
		return narrowed, nil
	}
	narrowed.InlinePolicy, narrowed.PolicyARNs = strings.ReplaceAll(s.limits.InlinePolicy, NamespaceSegment, namespace), nil
	for _, arn := range s.limits.PolicyARNs {
		narrowed.PolicyARNs = append(narrowed.PolicyARNs, strings.ReplaceAll(arn, NamespaceSegment, namespace))
	}
	checkPolicyARNs(&problems, sessionPath, narrowed)
	if other := otherPartition(narrowed); other != "" {
		problems.Add(sessionPath+".inlinePolicy", hasOtherPartition, other, role.ARN.Partition)
	}
	return narrowed, problems
}
