package resolver

import (
	"slices"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// maxLinks bounds a chain, counting its root.
const maxLinks = 8

func (rs *resolution) chooseAWS() (*plan.Plan, error) {
	req := &rs.req.aws
	rs.check = "identity"
	leaf, err := rs.findIdentity()
	if err != nil {
		return nil, err
	}
	var space [maxLinks]*object.Object
	chain, err := rs.followSources(append(space[:0], leaf))
	if err != nil && req.roleARN != "" && rs.chainExcludes(leaf) {
		return nil, rs.noSuchRole()
	} else if err != nil {
		return nil, err
	}
	if err := rs.checkSourceGranted(leaf); err != nil {
		return nil, err
	}
	p := &plan.Plan{SourceVersion: leaf.Version, Level: brokerv1.Level_LEVEL_GLOBAL, RecordedAccount: req.accountID}
	if req.named {
		p.Level = brokerv1.Level_LEVEL_RESOURCE
	}
	if p.Credential, err = rs.planChain(chain); err != nil {
		return nil, err
	}
	if err := rs.narrowSession(p, leaf); err != nil {
		return nil, err
	}

	rs.check = "account"
	switch role := p.AWS().Role; {
	case req.accountID == "":
		rs.skip("", "none is recorded on the resource")
	case role == nil:
		rs.skip(leaf.Name, "is checked once STS has named its account")
	default:
		if err := p.CheckAccount(role.ARN.Account); err != nil {
			return nil, err
		}
		rs.pass(leaf.Name, "is in the recorded account, ", req.accountID)
	}
	return p, nil
}

func (rs *resolution) findIdentity() (*object.Object, error) {
	if rs.req.aws.roleARN != "" {
		return rs.selectRole()
	}
	key := rs.req.aws.identity
	switch o := rs.get(key); {
	case o != nil:
		return o, nil
	case key == object.ControllerIdentityKey:
		return nil, refusal.New(brokerv1.ReasonCredentialNotFound, key.String(),
			"does not exist, so nobody may use the broker's own credentials: name another identity, or create it")
	}
	return nil, refusal.New(brokerv1.ReasonCredentialNotFound, key.String(), "does not exist: create it, or correct the reference")
}

// followSources extends a chain from its leaf up to its root. Every link must be
// usable and admit the namespace.
func (rs *resolution) followSources(chain []*object.Object) ([]*object.Object, error) {
	for {
		o := chain[len(chain)-1]
		if err := checkUsable(o); err != nil {
			return nil, err
		}
		if err := rs.checkLinkAdmits(o, chain[0]); err != nil {
			return nil, err
		}
		key := o.Identity.Source
		if key == (object.Key{}) {
			return chain, nil
		}

		rs.check = "source identity"
		const field = "spec.sourceIdentityRef"
		if slices.ContainsFunc(chain, func(link *object.Object) bool { return link.Key == key }) {
			return nil, invalidField(o, field, "names %s, which makes a cycle: start the chain from static keys or the controller identity", key)
		}
		if len(chain) == maxLinks {
			return nil, invalidField(chain[0], field, "makes a chain of more than %d identities: shorten it", maxLinks)
		}
		fix := "name an identity that exists, and not its Secret"
		if key == object.ControllerIdentityKey {
			fix = "create it, or name another source"
		}
		source, err := rs.follow(o, field, key, fix)
		if err != nil {
			return nil, err
		}
		chain = append(chain, source)
	}
}

func (rs *resolution) checkLinkAdmits(o, leaf *object.Object) error {
	if rs.req == nil { // The identity is being validated without a request.
		return nil
	}
	err := rs.checkAdmits(o, &o.Identity.Allowed)
	if err != nil && o != leaf {
		return refusal.New(brokerv1.ReasonSourceNotAllowed, o.Name,
			"is a source of %s, and does not admit namespace %s: add it to spec.allowedNamespaces of every link", leaf.Name, rs.req.namespace)
	}
	return err
}

func (rs *resolution) checkSourceGranted(leaf *object.Object) error {
	if rs.isGranted(leaf.Key, true) {
		return nil
	}
	rs.check = "hand-out"
	if !rs.isSource(leaf) {
		return nil
	}
	fix := "use a role, or list it in aws.allowSources"
	if rs.access.OwnNamespaceOnly() {
		fix = "use a role that no other is assumed with, since " + rs.access.rule().title + " never gives out a source"
	}
	if leaf.Identity.Role != nil {
		fix += "; once no role trusts it, annotate it with " + v1alpha1.AnnotationJumpRole + "=false"
	}
	return refusal.New(brokerv1.ReasonIdentityNotGranted, leaf.Name,
		"is a source that other roles can be assumed with, and the caller's grant does not allow it: %s", fix)
}
