package aws

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/resolver/plan"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// externalIDPlaceholder is not a valid external ID, so a policy that still has it admits nobody.
const externalIDPlaceholder = "<EXTERNAL ID>"

type policy struct {
	Version   string
	Statement []statement
}

type statement struct {
	Effect    string
	Principal map[string][]string
	Action    []string
	Condition map[string]map[string]any `json:",omitempty"`
}

// assumer is whoever assumes the next role of a chain.
type assumer struct {
	arns []string
	// inherited are the actions that its session needs from every later role.
	inherited []string
}

// Trust implements cloud.Minter. It returns a trust policy for each role of the chain, first to last.
func (m *Minter) Trust(ctx context.Context, credential plan.Credential) ([]*brokerv1.Trust, error) {
	var chain []*plan.AWS
	for link := credential.(*plan.AWS); link != nil; link = link.Parent {
		chain = append(chain, link)
	}
	var trusts []*brokerv1.Trust
	var previous assumer
	for _, link := range slices.Backward(chain) {
		var statements []statement
		switch {
		case link.Role == nil && len(chain) == 1:
			return nil, nil
		case link.Role == nil:
			keys, err := m.identify(ctx, link, cache.Attempt{})
			if err != nil {
				return nil, err
			}
			previous = rootAssumer(keys.ARN)
			continue
		case link.Federation != nil:
			federation, err := m.assertions.DescribeFully(ctx, &link.Common)
			if err != nil {
				return nil, err
			}
			statements = []statement{trustWebIdentity(link.Role, federation)}
		default:
			statements = previous.trustedBy(link.Role)
		}
		document, err := json.Marshal(policy{Version: "2012-10-17", Statement: statements})
		if err != nil {
			return nil, err
		}
		trusts = append(trusts, &brokerv1.Trust{Source: link.Source, CloudIdentity: link.Role.ARN.Text, Document: string(document)})
		previous = previous.after(link.Role)
	}
	return trusts, nil
}

// rootAssumer takes the ARN that STS reports for keys. If those are a session, the role is trusted,
// since the session's name changes.
func rootAssumer(reported string) assumer {
	parsed, _ := arn.Parse(reported) // If it fails, the ARN is used as it is.
	session, isSession := strings.CutPrefix(parsed.Resource, "assumed-role/")
	if !isSession {
		return assumer{arns: []string{reported}}
	}
	role, name, _ := strings.Cut(session, "/")
	root := assumer{arns: []string{fmt.Sprintf("arn:%s:iam::%s:role/%s", parsed.Partition, parsed.AccountID, role)}}
	if strings.HasPrefix(name, "eks-") { // EKS Pod Identity sets transitive tags.
		root.inherited = []string{"sts:TagSession"}
	}
	return root
}

// after returns the session that a gets from role.
func (a assumer) after(role *plan.Role) assumer {
	// IAM needs only the role. An emulator of STS matches only the session.
	session := fmt.Sprintf("arn:%s:sts::%s:assumed-role/%s/%s", role.ARN.Partition, role.ARN.Account, path.Base(role.ARN.Text), role.SessionName)
	return assumer{arns: []string{role.ARN.Text, session}, inherited: a.actions(len(role.TransitiveTags) > 0, role.SourceIdentity != "")}
}

func (a assumer) actions(tags, sourceIdentity bool) []string {
	actions := slices.Clone(a.inherited)
	if tags {
		actions = append(actions, "sts:TagSession")
	}
	if sourceIdentity {
		actions = append(actions, "sts:SetSourceIdentity")
	}
	slices.Sort(actions)
	return slices.Compact(actions)
}

func (a assumer) trustedBy(role *plan.Role) []statement {
	principal := map[string][]string{"AWS": a.arns}
	statements := []statement{{Effect: "Allow", Principal: principal, Action: []string{"sts:AssumeRole"}}}
	if !role.ExternalID.IsZero() {
		statements[0].Condition = map[string]map[string]any{"StringEquals": {"sts:ExternalId": externalIDPlaceholder}}
	}
	// These are apart, because sts:SetSourceIdentity has no external ID to compare. Alone, they give nothing.
	if actions := a.actions(len(role.Tags) > 0, role.SourceIdentity != ""); len(actions) > 0 {
		statements = append(statements, statement{Effect: "Allow", Principal: principal, Action: actions})
	}
	return statements
}

func trustWebIdentity(role *plan.Role, f *brokerv1.Federation) statement {
	provider := strings.TrimPrefix(f.GetIssuer(), "https://")
	return statement{
		Effect: "Allow", Action: []string{"sts:AssumeRoleWithWebIdentity"},
		Principal: map[string][]string{"Federated": {fmt.Sprintf("arn:%s:iam::%s:oidc-provider/%s", role.ARN.Partition, role.ARN.Account, provider)}},
		Condition: map[string]map[string]any{"StringEquals": {provider + ":sub": f.GetSubject(), provider + ":aud": f.GetAudiences()}},
	}
}
