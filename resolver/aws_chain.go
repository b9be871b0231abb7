package resolver

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// planChain converts a chain, leaf first, into the minter's input.
func (rs *resolution) planChain(chain []*object.Object) (_ *plan.AWS, err error) {
	var parent *plan.AWS
	perNamespace := false // If a link has a session for each namespace, so does every later link.
	for _, o := range slices.Backward(chain) {
		rs.check = "chain"
		id := o.Identity
		link := plan.AWS{Common: commonOf(o), Parent: parent}
		link.Method, link.Federation = id.Method, id.Federation
		if parent != nil {
			dependOn(&link.Common, parent.Life, parent.Revision)
		}
		perNamespace = perNamespace || id.PerNamespace
		if rs.req != nil && (perNamespace || id.Allowed.IsSingle()) {
			rs.makeOwn(&link.Common)
		}
		switch {
		case id.Method == brokerv1.Method_METHOD_STATIC_KEYS:
			link.Keys, err = rs.readStaticKeys(o, &link.Common)
		case id.Role != nil:
			link.Role, err = rs.planRole(o, parent)
		}
		if err != nil {
			return nil, err
		}
		parent = o.Planned.AWS(link)
	}
	return parent, nil
}

func (rs *resolution) readStaticKeys(identity *object.Object, link *plan.Common) (*plan.StaticKeys, error) {
	o, err := rs.getSecretOf(identity)
	if err != nil {
		return nil, err
	}
	keys, problems := o.Secret.AsStaticKeys()
	if err := checkValid(o, problems); err != nil {
		return nil, err
	}
	dependOn(link, o.Life, o.Revision)
	rs.pass(o.Name, "holds the keys of ", identity.Name)
	if partition := identity.Identity.Partition; partition != "" {
		keys = new(*keys)
		keys.Partition = partition
	}
	return keys, nil
}

// planRole returns a role's parameters for the request. parent is nil for web identity.
func (rs *resolution) planRole(o *object.Object, parent *plan.AWS) (*plan.Role, error) {
	role := o.Identity.Role
	if o.Identity.PerNamespace && rs.req != nil {
		var problems object.Problems
		role, problems = object.FillInNamespace(role, rs.req.namespace)
		if err := checkValid(o, problems); err != nil {
			return nil, err
		}
		rs.pass(o.Name, "has a session of its own for namespace ", rs.req.namespace, ", named ", role.SessionName)
	}
	if parent == nil {
		return role, rs.checkWebIdentity(o)
	}
	if partition := parent.Partition(); partition != "" && partition != role.ARN.Partition {
		return nil, invalidField(o, "spec.roleARN", "is in partition %s, and its source %s in %s: use a source in the same partition",
			role.ARN.Partition, parent.Source, partition)
	}
	if parent.Role == nil {
		return role, nil
	}
	rs.check = "duration"
	if role.DurationSeconds > plan.MaxChainedSeconds {
		rs.warnOfObject(o, object.CodeDurationCut, "spec.durationSeconds is cut to 3600, the most that STS allows when the source is a role")
		role = new(*role)
		role.DurationSeconds = plan.MaxChainedSeconds
	}
	return role, rs.checkInherited(o, role, parent)
}

// checkInherited compares a role with what STS carries over from the sessions before it.
func (rs *resolution) checkInherited(o *object.Object, role *plan.Role, parent *plan.AWS) error {
	for link := parent; link != nil && link.Role != nil; link = link.Parent {
		rs.check = "inherited tags"
		for _, tag := range role.Tags {
			if slices.ContainsFunc(link.Role.TransitiveTags, func(key string) bool { return strings.EqualFold(key, tag.Key) }) {
				return invalidField(o, strict.FieldPath("spec.tags", tag.Key),
					"repeats a transitive tag of %s, which STS refuses: remove it here, since the session inherits it", link.Source)
			}
		}
		rs.check = "inherited source identity"
		if inherited := link.Role.SourceIdentity; inherited != "" && role.SourceIdentity != "" && role.SourceIdentity != inherited {
			rs.warnOfObject(o, object.CodeSTSWillRefuse, "spec.sourceIdentity differs from that of ", link.Source, ", and STS does not let a chain change it: remove it here")
		}
	}
	return nil
}

func (rs *resolution) checkWebIdentity(o *object.Object) error {
	rs.check = "audiences"
	f := o.Identity.Federation
	for i, audience := range f.Audiences {
		if !slices.Contains(rs.config.AWSAudiences, audience) {
			return invalidField(o, strict.ItemPath("spec.audiences", i), "is %.100q, which is not in --aws-audiences (%s): name one that is, or have it added",
				audience, strings.Join(rs.config.AWSAudiences, ","))
		}
	}
	if len(f.Audiences) > 1 {
		rs.warnOfObject(o, object.CodeSTSWillRefuse, "spec.audiences has several entries, and STS is reported to refuse a token with more than one audience: keep one")
	}
	rs.check = "service account"
	return rs.checkServiceAccount(o, "spec.serviceAccountName", f)
}
