package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/secret"
)

// MaxChainedSeconds is STS's limit on a session assumed from another session.
const MaxChainedSeconds = 3600

// AWS is one link of a chain of identities.
type AWS struct {
	Common

	// Keys is set for static keys.
	Keys *StaticKeys
	// Role is set for a role, with either Parent or Federation.
	Role   *Role
	Parent *AWS

	known knownKey[AWS]
}

// StaticKeys are AWS keys from a Secret.
type StaticKeys struct {
	AccessKeyID     string
	SecretAccessKey secret.Value
	SessionToken    secret.Value
	// Partition is empty for the broker's own.
	Partition string
}

// Role holds the parameters of assuming a role.
type Role struct {
	ARN             RoleARN
	SessionName     string
	DurationSeconds int32
	InlinePolicy    string
	PolicyARNs      []string
	ExternalID      secret.Value
	Tags            []Tag
	TransitiveTags  []string
	SourceIdentity  string
}

// HasPolicy reports whether the session has a policy, inline or managed.
func (r *Role) HasPolicy() bool { return r.InlinePolicy != "" || len(r.PolicyARNs) > 0 }

// Includes reports whether r is known to give all that another session of the same role does.
func (r *Role) Includes(other *Role) bool {
	samePolicy := r.InlinePolicy == other.InlinePolicy && slices.Equal(r.PolicyARNs, other.PolicyARNs)
	return (samePolicy || !r.HasPolicy()) && r.DurationSeconds >= other.DurationSeconds
}

// Tag is a session tag.
type Tag struct{ Key, Value string }

// Partition returns the partition that c is in, or "" for the broker's own.
func (c *AWS) Partition() string {
	switch {
	case c.Role != nil:
		return c.Role.ARN.Partition
	case c.Keys != nil:
		return c.Keys.Partition
	}
	return ""
}

// Cloud implements Credential.
func (c *AWS) Cloud() Cloud { return CloudAWS }

// AssumedWith implements Credential.
func (c *AWS) AssumedWith() Credential {
	if c.Parent == nil {
		return nil
	}
	return c.Parent
}

func (c *AWS) describe(id *brokerv1.Identity) {
	if c.Role != nil {
		id.AccountId, id.Arn = c.Role.ARN.Account, c.Role.ARN.Text
	}
}

// Key implements Credential.
func (c *AWS) Key() Key {
	if c.known.of == c {
		return c.known.key
	}
	var space [keySpace]byte
	in := keyInput(space[:0]).common(&c.Common)
	in = in.flag(c.Keys != nil)
	if c.Keys != nil {
		in = in.text(c.Keys.Partition).text(c.Keys.AccessKeyID).digest(c.Keys.SecretAccessKey.Digest()).digest(c.Keys.SessionToken.Digest())
	}
	in = in.flag(c.Role != nil)
	if c.Role != nil {
		in = in.role(c.Role)
	}
	if c.Parent != nil {
		in = in.digest(c.Parent.Key())
	}
	return in.sum()
}

func (in keyInput) role(r *Role) keyInput {
	in = in.text(r.ARN.Text).text(r.ARN.Partition).text(r.ARN.Account).
		text(r.SessionName).number(int64(r.DurationSeconds)).text(r.InlinePolicy).texts(r.PolicyARNs).
		digest(r.ExternalID.Digest()).texts(r.TransitiveTags).text(r.SourceIdentity).number(int64(len(r.Tags)))
	for _, tag := range r.Tags {
		in = in.text(tag.Key).text(tag.Value)
	}
	return in
}

// RoleARN is the ARN of an IAM role in a known partition.
type RoleARN struct{ Text, Partition, Account string }

var roleARNPattern = regexp.MustCompile(`^arn:([a-z-]+):iam::(\d{12}):role/(?:[!-~]+/)?[\w+=,.@-]{1,64}$`)

// ParseRoleARN reports whether text is a role's ARN, and splits it.
func ParseRoleARN(text string) (RoleARN, bool) {
	if len(text) > 2048 {
		return RoleARN{}, false
	}
	m := roleARNPattern.FindStringSubmatch(text)
	if m == nil || RegionIn(m[1], "") == "" {
		return RoleARN{}, false
	}
	return RoleARN{Text: text, Partition: m[1], Account: m[2]}, true
}

// The commercial partition comes last, since it takes every other region.
var partitions = []struct{ name, regionPrefix, defaultRegion, domain string }{
	{"aws-cn", "cn-", "cn-north-1", "amazonaws.com.cn"},
	{"aws-us-gov", "us-gov-", "us-gov-west-1", "amazonaws.com"},
	{"aws-eusc", "eusc-", "eusc-de-east-1", "amazonaws.eu"},
	{"aws-iso", "us-iso-", "us-iso-east-1", "c2s.ic.gov"},
	{"aws-iso-b", "us-isob-", "us-isob-east-1", "sc2s.sgov.gov"},
	{"aws-iso-e", "eu-isoe-", "eu-isoe-west-1", "cloud.adc-e.uk"},
	{"aws-iso-f", "us-isof-", "us-isof-south-1", "csp.hci.ic.gov"},
	{"aws", "", "us-east-1", "amazonaws.com"},
}

// PartitionOf returns the partition that region is in.
func PartitionOf(region string) string { return partitions[partitionIndex(region)].name }

// DomainOf returns the DNS suffix of a region's services.
func DomainOf(region string) string { return partitions[partitionIndex(region)].domain }

func partitionIndex(region string) int {
	for i, p := range partitions {
		if strings.HasPrefix(region, p.regionPrefix) {
			return i
		}
	}
	panic("unreachable: the last partition matches every region")
}

// RegionIn returns preferred if it is in the partition, and otherwise a region
// that is. It returns "" for an unknown partition.
func RegionIn(partition, preferred string) string {
	if preferred != "" && PartitionOf(preferred) == partition {
		return preferred
	}
	for _, p := range partitions {
		if p.name == partition {
			return p.defaultRegion
		}
	}
	return ""
}
