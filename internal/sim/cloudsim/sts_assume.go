package cloudsim

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

func (s *STS) assume(form url.Values, callerKeyID string, caller Principal) (*stsResult, *refusal) {
	request, refused := parseAssumeRequest(form)
	if refused != nil {
		return nil, refused
	}
	// Transitive tags and the source identity pass down a chain, and need the same permissions there.
	session := Principal{
		ParentKeyID:    callerKeyID,
		SourceIdentity: cmp.Or(caller.SourceIdentity, request.sourceIdentity),
		Tags:           maps.Clone(request.tags),
		transitiveTags: slices.Concat(caller.transitiveTags, request.transitiveTags),
	}
	for key, value := range caller.Tags {
		if !containsFold(caller.transitiveTags, key) {
			continue
		}
		if containsFold(slices.Collect(maps.Keys(request.tags)), key) {
			return nil, refuse(http.StatusBadRequest, "InvalidParameterValue", "The tag %s conflicts with a transitive tag key from the calling session.", key)
		}
		session.Tags[key] = value
	}

	role, from := s.role(request.roleARN), parseARN(caller.ARN)
	trusted := parseARN(role.ARN).partition == from.partition &&
		slices.ContainsFunc(role.Trusts, func(p string) bool { return p == "*" || parseARN(p).covers(from) })
	denied := func(action string) *refusal {
		return refuse(http.StatusForbidden, "AccessDenied", "User: %s is not authorized to perform: %s on resource: %s", caller.ARN, action, request.roleARN)
	}
	switch {
	case !trusted, caller.revoked, role.ExternalID != "" && role.ExternalID != request.externalID:
		return nil, denied("sts:AssumeRole")
	case len(session.Tags) > 0 && !role.AllowTagSession:
		return nil, denied("sts:TagSession")
	case session.SourceIdentity != "" && !role.AllowSetSourceIdentity:
		return nil, denied("sts:SetSourceIdentity")
	case request.sourceIdentity != "" && request.sourceIdentity != session.SourceIdentity:
		return nil, invalid("The source identity is already set for this assume role session")
	case from.roleName() != "" && request.duration > time.Hour:
		return nil, invalid("The requested DurationSeconds exceeds the 1 hour session limit for roles assumed by role chaining.")
	}
	if refused := role.checkDuration(request.duration); refused != nil {
		return nil, refused
	}
	return s.startSession(session, request), nil
}

func (s *STS) assumeWithWebIdentity(r *http.Request) (*stsResult, *refusal) {
	request, refused := parseAssumeRequest(r.Form)
	if refused != nil {
		return nil, refused
	}
	claims, err := s.issuers.verify(r.Form.Get("WebIdentityToken"))
	role, region := s.role(request.roleARN), hostRegion(r.Host)
	trusted := slices.ContainsFunc(role.Federations, func(f Federation) bool {
		return f.Issuer == claims.Issuer && f.Subject == claims.Subject &&
			slices.Contains(claims.Audience, cmp.Or(f.Audience, "sts.amazonaws.com"))
	})
	switch {
	case outOfDate(err):
		return nil, refuse(http.StatusBadRequest, "ExpiredTokenException", "The web identity token has expired.")
	case err != nil, region != "" && regionPartition(region) != parseARN(request.roleARN).partition:
		return nil, refuse(http.StatusBadRequest, "InvalidIdentityToken", "The web identity token could not be verified.")
	case len(claims.Audience) > 1:
		return nil, refuse(http.StatusBadRequest, "InvalidIdentityToken", "Token audience contains more than one audience.")
	case !trusted:
		return nil, refuse(http.StatusForbidden, "AccessDenied", "Not authorized to perform sts:AssumeRoleWithWebIdentity")
	}
	if refused := role.checkDuration(request.duration); refused != nil {
		return nil, refused
	}
	return s.startSession(Principal{Subject: claims.Subject}, request), nil
}

func (r Role) checkDuration(duration time.Duration) *refusal {
	if duration > cmp.Or(r.MaxDuration, time.Hour) {
		return invalid("The requested DurationSeconds exceeds the MaxSessionDuration set for this role.")
	}
	return nil
}

// assumeRequest holds parameters that are within STS's limits.
type assumeRequest struct {
	roleARN        string
	sessionName    string
	externalID     string
	sourceIdentity string
	duration       time.Duration
	inlinePolicy   string
	policyARNs     []string
	tags           map[string]string
	transitiveTags []string
}

var (
	roleARNPattern     = regexp.MustCompile(`^arn:aws[a-z-]*:iam::\d{12}:role/\S+$`)
	sessionNamePattern = regexp.MustCompile(`^[\w+=,.@-]{2,64}$`)
	externalIDPattern  = regexp.MustCompile(`^[\w+=,.@:/-]{2,}$`)
	policyPattern      = regexp.MustCompile(`^[\t\n\r\x20-\xff]*$`)
	tagPattern         = regexp.MustCompile(`^[\pL\pZ\pN_.:/=+@-]*$`)
)

func parseAssumeRequest(form url.Values) (assumeRequest, *refusal) {
	seconds, _ := strconv.Atoi(cmp.Or(form.Get("DurationSeconds"), "3600")) // If unreadable, it is out of range.
	request := assumeRequest{
		roleARN:        form.Get("RoleArn"),
		sessionName:    form.Get("RoleSessionName"),
		externalID:     form.Get("ExternalId"),
		sourceIdentity: form.Get("SourceIdentity"),
		duration:       time.Duration(seconds) * time.Second,
		transitiveTags: members(form, "TransitiveTagKeys.member.%d"),
	}
	policy, policyARNs := form.Get("Policy"), members(form, "PolicyArns.member.%d.arn")
	request.inlinePolicy, request.policyARNs = policy, policyARNs
	var refused *refusal
	switch {
	case !roleARNPattern.MatchString(request.roleARN):
		refused = invalid("RoleArn is not a role's ARN.")
	case !sessionNamePattern.MatchString(request.sessionName):
		refused = invalid("RoleSessionName must match %s.", sessionNamePattern)
	case seconds < 900 || seconds > 43200:
		refused = invalid("DurationSeconds must be from 900 to 43200.")
	case form.Has("ExternalId") && (!externalIDPattern.MatchString(request.externalID) || len(request.externalID) > 1224):
		refused = invalid("ExternalId must match %s and have at most 1224 characters.", externalIDPattern)
	case form.Has("SourceIdentity") && !sessionNamePattern.MatchString(request.sourceIdentity):
		refused = invalid("SourceIdentity must match %s.", sessionNamePattern)
	case len(policyARNs) > 10 || slices.ContainsFunc(policyARNs, func(s string) bool { return parseARN(s) == arn{} }):
		refused = invalid("PolicyArns must be at most 10 ARNs.")
	case slices.ContainsFunc(policyARNs, request.isForeignPolicy):
		refused = invalid("At least one Policy ARN in the PolicyArns parameter does not match an existing IAM Managed Policy ARN.")
	case !policyPattern.MatchString(policy):
		refused = invalid("Value at 'policy' failed to satisfy constraint: it must match %s.", policyPattern)
	case utf8.RuneCountInString(policy+strings.Join(policyARNs, "")) > 2048:
		refused = refuse(http.StatusBadRequest, "PackedPolicyTooLarge", "The session policies exceed 2048 characters.")
	case form.Has("Policy") && json.Unmarshal([]byte(policy), &object{}) != nil:
		refused = refuse(http.StatusBadRequest, "MalformedPolicyDocument", "The policy is not a JSON object.")
	default:
		request.tags, refused = parseTags(form, request.transitiveTags)
	}
	return request, refused
}

// isForeignPolicy reports whether a managed policy is neither AWS's nor in the role's account.
func (r assumeRequest) isForeignPolicy(policyARN string) bool {
	account := parseARN(policyARN).account
	return account != "aws" && account != parseARN(r.roleARN).account
}

func parseTags(form url.Values, transitive []string) (map[string]string, *refusal) {
	keys := members(form, "Tags.member.%d.Key")
	if len(keys) > 50 {
		return nil, invalid("There may be at most 50 tags.")
	}
	tags := map[string]string{}
	for i, key := range keys {
		value := form.Get(fmt.Sprintf("Tags.member.%d.Value", i+1))
		switch {
		case key == "" || utf8.RuneCountInString(key) > 128 || utf8.RuneCountInString(value) > 256 || !tagPattern.MatchString(key+value):
			return nil, invalid("Tag %d has a key or a value that is not allowed.", i+1)
		case strings.HasPrefix(strings.ToLower(key), "aws:") || containsFold(keys[:i], key):
			return nil, refuse(http.StatusBadRequest, "InvalidParameterValue", "The tag key %s is reserved or repeated.", key)
		}
		tags[key] = value
	}
	for _, key := range transitive {
		if !containsFold(keys, key) {
			return nil, refuse(http.StatusBadRequest, "InvalidParameterValue", "The transitive key %s is not among the tags.", key)
		}
	}
	return tags, nil
}

// members returns a list parameter, whose items are numbered from 1.
func members(form url.Values, format string) []string {
	var list []string
	for {
		name := fmt.Sprintf(format, len(list)+1)
		if !form.Has(name) {
			return list
		}
		list = append(list, form.Get(name))
	}
}

func invalid(format string, args ...any) *refusal {
	return refuse(http.StatusBadRequest, "ValidationError", format, args...)
}
