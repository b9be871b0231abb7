package object

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// STS's limits. Checking them here names the field, and saves a call.
const (
	minSessionSeconds     = 900
	defaultSessionSeconds = 3600
	maxSessionSeconds     = 43200
	minSessionName        = 2
	maxSessionName        = 64
	maxExternalID         = 1224
	maxPolicyText         = 2048
	maxPolicyARNs         = 10
	maxTagValue           = 256
	maxTags               = 50
)

var (
	sessionNamePattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
	externalIDPattern  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	policyARNPattern   = regexp.MustCompile(`^arn:([a-z-]+):iam::(aws|\d{12}):policy/[!-~]+$`)
	partitionPattern   = regexp.MustCompile(`"arn:(aws[a-z-]*):`)
	tagPattern         = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]*$`)
)

// isTagText checks the length separately: a bound in tagPattern would compile to megabytes.
func isTagText(s string, maxLength int) bool {
	return utf8.RuneCountInString(s) <= maxLength && tagPattern.MatchString(s)
}

// DefaultSessionName is the session name of an identity that gives none.
func DefaultSessionName(identity string) string {
	name := "credbroker-" + identity
	return name[:min(len(name), maxSessionName)]
}

// parseRole reads what every way of assuming a role shares.
func parseRole(o *Object, spec v1alpha1.AWSRoleSpec, raw any) *plan.Role {
	role := &plan.Role{
		SessionName:     cmp.Or(strings.TrimSpace(spec.SessionName), DefaultSessionName(o.Key.Name)),
		DurationSeconds: cmp.Or(spec.DurationSeconds, defaultSessionSeconds),
		InlinePolicy:    strings.TrimSpace(spec.InlinePolicy),
		PolicyARNs:      spec.PolicyARNs,
	}
	var ok bool
	role.ARN, ok = plan.ParseRoleARN(strings.TrimSpace(spec.RoleARN))
	if !ok {
		o.Problems.Add("spec.roleARN", "is %.100q: write arn:aws:iam::ACCOUNT:role/NAME, with a 12-digit account", spec.RoleARN)
	}
	if !sessionNamePattern.MatchString(withSampleNamespace(role.SessionName)) {
		o.Problems.Add("spec.sessionName", "must be 2 to 64 letters, digits or _+=,.@-"+placeholderHint)
	}
	fields, _ := raw.(map[string]any)
	checkSessionLimits(&o.Problems, "spec", fields, spec.DurationSeconds, role)
	warnOfLiteralPlaceholder(o, role)
	if other := otherPartition(role); other != "" {
		o.warn(CodeWrongPartition, "spec.inlinePolicy", hasOtherPartition, other, role.ARN.Partition)
	}
	return role
}

// checkSessionLimits checks the duration and the policies of a role or of a grant's awsSession, whose
// fields are at path. It clears an inline policy that says that there is none.
func checkSessionLimits(problems *Problems, path string, fields map[string]any, seconds int32, role *plan.Role) {
	if fields["durationSeconds"] != nil && (seconds < minSessionSeconds || seconds > maxSessionSeconds) {
		problems.Add(path+".durationSeconds", "is %d: it must be from %d to %d", seconds, minSessionSeconds, maxSessionSeconds)
	}
	// A policy that a template left blank must not be read as no policy, which is broader.
	var policy map[string]json.RawMessage
	if role.InlinePolicy == v1alpha1.NoInlinePolicy {
		role.InlinePolicy = ""
	} else if fields["inlinePolicy"] != nil && (json.Unmarshal([]byte(role.InlinePolicy), &policy) != nil || policy == nil) {
		problems.Add(path+".inlinePolicy", `is not JSON: write a policy document, as in {"Version": "2012-10-17", "Statement": []}, or none`)
	}
	if i := strings.IndexFunc(role.InlinePolicy, func(r rune) bool { return r > unicode.MaxLatin1 }); i >= 0 {
		r, _ := utf8.DecodeRuneInString(role.InlinePolicy[i:])
		problems.Add(path+".inlinePolicy", "has the character %U, and STS takes none above U+00FF: replace it", r)
	}
	checkPolicyARNs(problems, path, role)
}

const hasOtherPartition = "has an ARN in partition %.20s, which matches nothing for a role in %s: write arn:%[2]s:"

// otherPartition finds an ARN in the policy that can match nothing that the role reaches. In a
// Deny, it would leave the session broader than it reads.
func otherPartition(role *plan.Role) string {
	for _, m := range partitionPattern.FindAllStringSubmatch(role.InlinePolicy, -1) {
		if role.ARN.Partition != "" && m[1] != role.ARN.Partition {
			return m[1]
		}
	}
	return ""
}

func checkPolicyARNs(problems *Problems, path string, role *plan.Role) {
	if len(role.PolicyARNs) > maxPolicyARNs {
		problems.Add(path+".policyARNs", "has %d entries: STS takes at most %d", len(role.PolicyARNs), maxPolicyARNs)
	}
	size := utf8.RuneCountInString(role.InlinePolicy)
	for i, arn := range role.PolicyARNs {
		size += len(arn)
		switch m := policyARNPattern.FindStringSubmatch(arn); {
		case m == nil:
			problems.Add(strict.ItemPath(path+".policyARNs", i), "is %.100q: write arn:aws:iam::ACCOUNT:policy/NAME", arn)
		case role.ARN.Partition != "" && m[1] != role.ARN.Partition:
			problems.Add(strict.ItemPath(path+".policyARNs", i), "is in partition %s, and the role in %s: they must be the same", m[1], role.ARN.Partition)
		case role.ARN.Account != "" && m[2] != "aws" && m[2] != role.ARN.Account:
			problems.Add(strict.ItemPath(path+".policyARNs", i), "is in account %s, which STS refuses: use a policy in the role's account, %s, or one that AWS manages", m[2], role.ARN.Account)
		}
	}
	if size > maxPolicyText {
		problems.Add(path+".inlinePolicy", "and %s.policyARNs have %d characters between them: STS takes at most %d", path, size, maxPolicyText)
	}
}

// parseAssumeRole adds to role what only sts:AssumeRole takes.
func parseAssumeRole(o *Object, spec v1alpha1.AWSClusterRoleIdentitySpec, role *plan.Role) {
	externalID := strings.TrimSpace(spec.ExternalID)
	if spec.ExternalID != "" && (len(externalID) > maxExternalID || !externalIDPattern.MatchString(externalID)) {
		o.Problems.Add("spec.externalID", "must be 2 to %d letters, digits or _+=,.@:/-", maxExternalID)
	}
	role.ExternalID = secret.New(externalID)

	role.SourceIdentity = strings.TrimSpace(spec.SourceIdentity)
	if spec.SourceIdentity != "" && !sessionNamePattern.MatchString(withSampleNamespace(role.SourceIdentity)) {
		o.Problems.Add("spec.sourceIdentity", "must be 2 to 64 letters, digits or _+=,.@-"+placeholderHint)
	}

	if len(spec.Tags) > maxTags {
		o.Problems.Add("spec.tags", "has %d entries: STS takes at most %d", len(spec.Tags), maxTags)
	}
	seen := map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(spec.Tags)) {
		switch path, folded := strict.FieldPath("spec.tags", key), strings.ToLower(key); {
		case key == "" || !isTagText(key, 128) || strings.HasPrefix(folded, "aws:"):
			o.Problems.Add(path, `needs a key of 1 to 128 letters, digits, spaces or _.:/=+@- that does not start with "aws:"`)
		case !isTagText(withSampleNamespace(spec.Tags[key]), maxTagValue):
			o.Problems.Add(path, "needs a value of at most %d letters, digits, spaces or _.:/=+@-"+placeholderHint, maxTagValue)
		case seen[folded]:
			o.Problems.Add(path, "differs from another key only in case, which STS ignores: remove one")
		}
		seen[strings.ToLower(key)] = true
		role.Tags = append(role.Tags, plan.Tag{Key: key, Value: spec.Tags[key]})
	}
	for i, key := range spec.TransitiveTags {
		if !seen[strings.ToLower(key)] {
			o.Problems.Add(strict.ItemPath("spec.transitiveTags", i), "is %.64q, which is not a key of spec.tags: add the tag, or remove this", key)
		}
	}
	role.TransitiveTags = spec.TransitiveTags
}
