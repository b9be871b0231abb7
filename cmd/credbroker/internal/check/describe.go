package check

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/resolver/report"
)

func describeCaller(caller string, methods ...string) string {
	return caller + " (" + strings.Join(methods, ", ") + ")"
}

func describeAccess(a report.Access) string {
	text := identityOf(a)
	if a.Source != "" {
		text = a.Source + ": " + text
	}
	if a.Scope != "" {
		text += ", scope " + a.Scope
	}
	if a.Login != "" {
		text += ", login to " + a.Login
	}
	if a.NarrowedBy != "" {
		text += fmt.Sprintf(", narrowed by %s, for %d s", a.NarrowedBy, a.Identity.AWS.Role.DurationSeconds)
	}
	return text
}

var cloudNames = map[plan.Cloud]string{plan.CloudAzure: "Azure", plan.CloudAWS: "AWS"}

func identityOf(a report.Access) string {
	if a.StatusOf != "" {
		return "the status of " + cloudNames[a.StatusOf] + " credentials"
	}
	return describeIdentity(a.Identity)
}

// methodOf says how a namespace's default Azure credential authenticates.
func methodOf(ns report.Namespace) string {
	if ns.Azure != "" && ns.AzureMethod == 0 {
		return "unreadable"
	}
	return output.Words(ns.AzureMethod)
}

// phrases is a list of the phrases that apply.
type phrases []string

func (p *phrases) addIf(applies bool, phrase string) {
	if applies {
		*p = append(*p, phrase)
	}
}

// add adds a phrase for each value that is not empty.
func (p *phrases) add(prefix string, values ...string) {
	for _, value := range values {
		p.addIf(value != "", prefix+value)
	}
}

func describeIdentity(id report.Identity) string {
	unreadable := "an unreadable Secret (" + id.Unreadable + ")"
	var p phrases
	if id.AWS == nil {
		p.add("client ", id.ClientID)
		p.add("tenant ", id.TenantID)
		p.add("subscription ", id.SubscriptionID)
		p.addIf(id.Unreadable != "", unreadable)
		p.add("named by Secret ", id.NamedBy)
		return strings.Join(p, ", ")
	}
	for link := id.AWS; link != nil; link = link.Parent {
		switch {
		case link.Federation != nil:
			p.add("", describeRole(link), link.Federation.Subject())
		case link.Role != nil:
			p.add("", describeRole(link))
		case link.Keys == nil:
			p.add("", "the broker's own credentials")
		case link != id.AWS:
			p.add("", link.Source)
		case id.Unreadable != "":
			p.add("", unreadable)
		default:
			p.add("", fmt.Sprintf("keys with fingerprint %.8x", sha256.Sum256([]byte(link.Keys.AccessKeyID))))
		}
	}
	return strings.Join(p, ", from ")
}

func describeRole(link *plan.AWS) string {
	role := link.Role
	var limits phrases
	limits.addIf(role.InlinePolicy != "", fmt.Sprintf("inline policy %.16x", sha256.Sum256([]byte(role.InlinePolicy))))
	limits.add("policy ", distinct(role.PolicyARNs)...)
	for _, tag := range role.Tags {
		kind := "tag"
		if slices.ContainsFunc(role.TransitiveTags, func(key string) bool { return strings.EqualFold(key, tag.Key) }) {
			kind = "transitive tag"
		}
		limits.add("", fmt.Sprintf("%s %q=%q", kind, tag.Key, tag.Value))
	}
	limits.add("source identity ", role.SourceIdentity)
	limits.addIf(role.SessionName != object.DefaultSessionName(path.Base(link.Source)), "session name "+role.SessionName)
	if len(limits) == 0 {
		return role.ARN.Text
	}
	return role.ARN.Text + " (" + strings.Join(limits, ", ") + ")"
}

func describeGrant(o *object.Object) grantRow {
	g, allows := o.Grant, phrases{}
	allows.addIf(g.IsExplainOnly(), "explaining only")
	allows.addIf(g.IsLoginsOnly(), "logins only")
	if g.Azure != nil {
		allows.add("", "Azure")
		allows.addIf(g.Azure.AllowGlobal, "the global credential")
		allows.add("shared identity ", g.Azure.AllowIdentities...)
		allows.add("scope ", g.Resources...)
	}
	if g.AWS != nil {
		allows.add("", "AWS")
		allows.add("source ", g.AWS.AllowSources...)
	}
	allows.add("role ", g.AWSRoleIdentities...)
	allows.addIf(g.Session != nil, "narrowed sessions only")
	allows.add("", mapSlice(g.LoginsIn(object.NamespaceSegment), plan.LoginName.String)...)
	allows.addIf(g.AllowEnrollment, "enrollment")
	allows.addIf(g.AllowSTSEndpoint, "the STS endpoint")
	allows.addIf(g.AllowEntraEndpoint, "the Entra endpoint")
	allows.addIf(g.AllowEntraAudience, "Entra's own audience")
	allows.addIf(g.AllowStatus, "status")
	return grantRow{Name: o.Key.Name, Callers: g.Callers, Namespaces: g.Namespaces.String(), Allows: allows}
}
