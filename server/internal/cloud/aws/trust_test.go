package aws

import (
	"fmt"
	"testing"

	"github.com/credbroker/credbroker/resolver/plan"
)

func TestARoleMustAllowWhatItsSourcesSessionCarries(t *testing.T) {
	role := func(r plan.Role) *plan.Role {
		r.ARN, _ = plan.ParseRoleARN("arn:aws:iam::111111111111:role/path/jump")
		r.SessionName = "session"
		return &r
	}
	tags := []plan.Tag{{Key: "team", Value: "a"}}
	user := rootAssumer("arn:aws:iam::111111111111:user/root")
	for _, test := range []struct {
		name string
		by   assumer
		role plan.Role
		want string
	}{
		{"a user", user, plan.Role{}, "[arn:aws:iam::111111111111:user/root] []"},
		{"IRSA", rootAssumer("arn:aws-cn:sts::111111111111:assumed-role/broker/1700000000"), plan.Role{}, "[arn:aws-cn:iam::111111111111:role/broker] []"},
		{"Pod Identity", rootAssumer("arn:aws:sts::111111111111:assumed-role/broker/eks-a-b"), plan.Role{}, "[arn:aws:iam::111111111111:role/broker] [sts:TagSession]"},
		{"its own tags and source identity", user, plan.Role{Tags: tags, SourceIdentity: "me"}, "[arn:aws:iam::111111111111:user/root] [sts:SetSourceIdentity sts:TagSession]"},
		{"an earlier link's tags", user.after(role(plan.Role{Tags: tags})), plan.Role{}, jump + " []"},
		{"an earlier link's transitive tags", user.after(role(plan.Role{Tags: tags, TransitiveTags: []string{"team"}})), plan.Role{Tags: tags}, jump + " [sts:TagSession]"},
		{"a source identity two links back", user.after(role(plan.Role{SourceIdentity: "me"})).after(role(plan.Role{})), plan.Role{}, jump + " [sts:SetSourceIdentity]"},
	} {
		statements := test.by.trustedBy(&test.role)
		var more []string
		for _, s := range statements[1:] {
			more = append(more, s.Action...)
		}
		if got := fmt.Sprint(statements[0].Principal["AWS"], more); got != test.want {
			t.Errorf("%s: got %s, want %s", test.name, got, test.want)
		}
	}
}

const jump = "[arn:aws:iam::111111111111:role/path/jump arn:aws:sts::111111111111:assumed-role/jump/session]"
