package resolver

import (
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// A diff compares these descriptions, so each must include everything that affects a token's permissions.

// describeAzure describes an Azure identity. subscription is empty for an AzureSharedIdentity itself.
func (inv *inventory) describeAzure(source, tenantID, subscriptionID, clientID string) string {
	secret := inv.unreadable[source]
	if secret != nil && secret.Name == source {
		return describeUnreadable(secret)
	}
	text := "client " + clientID + ", tenant " + tenantID
	if subscriptionID != "" {
		text += ", subscription " + subscriptionID
	}
	if secret != nil {
		text += ", with " + describeUnreadable(secret)
	}
	return text
}

// describeAWS names a role's sources too, since a session inherits their tags. Static keys are
// named only by their object, so that rotating keys does not show as a changed role.
func (inv *inventory) describeAWS(leaf *plan.AWS) string {
	var links []string
	for link := leaf; link != nil; link = link.Parent {
		switch secret := inv.unreadable[link.Source]; {
		case secret != nil:
			links = append(links, describeUnreadable(secret))
		case link.Federation != nil:
			links = append(links, describeRole(link), link.Federation.Subject())
		case link.Role != nil:
			links = append(links, describeRole(link))
		case link.Keys == nil:
			links = append(links, "the broker's own credentials")
		case link == leaf:
			links = append(links, fmt.Sprintf("keys with fingerprint %.8x", sha256.Sum256([]byte(link.Keys.AccessKeyID))))
		default:
			links = append(links, link.Source)
		}
	}
	return strings.Join(links, ", from ")
}

func describeRole(link *plan.AWS) string {
	role := link.Role
	var limits []string
	if role.InlinePolicy != "" {
		limits = append(limits, fmt.Sprintf("inline policy %.16x", sha256.Sum256([]byte(role.InlinePolicy))))
	}
	for _, arn := range slices.Sorted(slices.Values(role.PolicyARNs)) {
		limits = append(limits, "policy "+arn)
	}
	for _, tag := range role.Tags {
		kind := "tag"
		if slices.ContainsFunc(role.TransitiveTags, func(key string) bool { return strings.EqualFold(key, tag.Key) }) {
			kind = "transitive tag"
		}
		limits = append(limits, fmt.Sprintf("%s %q=%q", kind, tag.Key, tag.Value))
	}
	if role.SourceIdentity != "" {
		limits = append(limits, "source identity "+role.SourceIdentity)
	}
	// IAM policies can depend on the session's name.
	if role.SessionName != object.DefaultSessionName(path.Base(link.Source)) {
		limits = append(limits, "session name "+role.SessionName)
	}
	if len(limits) == 0 {
		return role.ARN.Text
	}
	return role.ARN.Text + " (" + strings.Join(limits, ", ") + ")"
}

func describeUnreadable(secret *object.Object) string {
	return fmt.Sprintf("an unreadable Secret (%s %.32s)", secret.Unreadable.Kind, secret.Unreadable.Digest)
}
