package cluster_test

import (
	"fmt"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

func TestAManagementClusterAssumesARoleInAWorkloadAccount(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	participant := e.newRole("222222222222", "ClusterAPI-Participant", brokerRole)
	e.apply(grant("namespaces: {list: [$A, $B]}, aws: {}"), role("participant", participant, "allowedNamespaces: {list: [$A]}"))
	b := e.serve()
	target := aws(e.a, "AWSClusterRoleIdentity/participant")
	b.refuses(target, brokerv1.ReasonCredentialNotFound, "AWSClusterControllerIdentity/default")

	e.apply(controllerIdentity)
	if account := b.serves(target, participant).GetIdentity().GetAccountId(); account != "222222222222" {
		t.Errorf("the account to record is %q", account)
	}
	b.refuses(aws(e.b, "AWSClusterRoleIdentity/participant"), brokerv1.ReasonNamespaceNotAllowed)
	b.refuses(aws(e.a, ""), brokerv1.ReasonIdentityNotGranted)
}

func TestAClusterThatNamesNoIdentityUsesTheBrokersOwn(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	t.Cleanup(func() { e.delete(controllerIdentity) })
	e.serve().refuses(aws(e.a, ""), brokerv1.ReasonCredentialNotFound)

	e.allow("", readClusterKinds+serveTenants+createControllerIdentity)
	e.serve("--aws-create-controller-identity").serves(aws(e.a, ""), brokerSession)
	if n := e.Cloud.STS.Count(cloudsim.AssumeRole, cloudsim.Any); n != 0 {
		t.Errorf("%d roles were assumed", n)
	}
}

const createControllerIdentity = `
- {apiGroups: [credbroker.dev], resources: [awsclustercontrolleridentities], verbs: [create]}`

func TestOneBrokerKeepsCustomersApartWithExternalIDs(t *testing.T) {
	t.Parallel()
	const roleOfA, roleOfB = "arn:aws:iam::222222222222:role/acme", "arn:aws:iam::333333333333:role/acme"
	e := newEnvironment(t)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: roleOfA, Trusts: []string{brokerRole}, ExternalID: "customer-a"})
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: roleOfB, Trusts: []string{brokerRole}, ExternalID: "customer-b"})
	e.apply(controllerIdentity,
		role("a", roleOfA, "externalID: customer-a, allowedNamespaces: {list: [$A]}"),
		role("b", roleOfB, "externalID: customer-b, allowedNamespaces: {list: [$B]}"),
		// Customer B signs up again, and gives A's role as its own.
		role("deputy", roleOfA, "externalID: customer-b, allowedNamespaces: {list: [$B]}"))
	b := e.serve()

	b.serves(aws(e.a, "AWSClusterRoleIdentity/a"), roleOfA)
	b.serves(aws(e.b, "AWSClusterRoleIdentity/b"), roleOfB)
	b.refuses(aws(e.b, "AWSClusterRoleIdentity/a"), brokerv1.ReasonNamespaceNotAllowed)
	b.refuses(aws(e.b, "AWSClusterRoleIdentity/deputy"), brokerv1.ReasonCloudRefused, "AccessDenied")
}

func TestANamespaceThatCopiesAnothersRoleARNGetsNothing(t *testing.T) {
	t.Parallel()
	const arn, identity = "arn:aws:iam::222222222222:role/workload", "AWSServiceAccountIdentity/aws-workload"
	e := newEnvironment(t)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Federations: []cloudsim.Federation{e.trusting(e.a, "aws-workload")}})
	for _, metadata := range []string{"namespace: $A, name: aws-workload", "namespace: $B, name: aws-workload"} {
		e.apply(core("ServiceAccount", metadata), resource("AWSServiceAccountIdentity", metadata, fmt.Sprintf("roleARN: %q", arn)))
	}
	b := e.serve()

	e.Cloud.STS.Inject(cloudsim.Fault{Identity: arn, Times: 1, Code: "InvalidIdentityToken"})
	_, err := b.token(aws(e.a, identity))
	testenv.NoError(t, err)
	_, err = b.token(aws(e.b, identity))
	testenv.NoError(t, refused(err, brokerv1.ReasonCloudRefused))

	// Once the role trusts both, each still has a session of its own.
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Federations: []cloudsim.Federation{e.trusting(e.a, "aws-workload"), e.trusting(e.b, "aws-workload")}})
	for _, namespace := range []string{e.a, e.b} {
		session, _ := e.Cloud.STS.Lookup(b.serves(aws(namespace, identity), arn).GetAws().GetAccessKeyId())
		if session.Subject != cloudsim.Subject(namespace, "aws-workload") {
			t.Errorf("%s got a session of %s", namespace, session.Subject)
		}
	}
}

func TestATenantCannotFederateAsAnotherServiceAccountOrForAnotherAudience(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	const spec = `roleARN: "arn:aws:iam::222222222222:role/workload"`
	e.apply(core("ServiceAccount", "namespace: $A, name: deployer"), core("ServiceAccount", "namespace: $A, name: aws-workload"),
		resource("AWSServiceAccountIdentity", "namespace: $A, name: deployer", spec),
		resource("AWSServiceAccountIdentity", "namespace: $A, name: aws-workload", spec+fmt.Sprintf(", audiences: [%q]", e.IssuerURL)))
	b := e.serve()
	b.refuses(aws(e.a, "AWSServiceAccountIdentity/deployer"), brokerv1.ReasonCredentialInvalid, "--federation-service-accounts")
	b.refuses(aws(e.a, "AWSServiceAccountIdentity/aws-workload"), brokerv1.ReasonCredentialInvalid, "--aws-audiences")
	if n := e.Cloud.STS.Count(cloudsim.Any, cloudsim.Any); n != 0 {
		t.Errorf("STS got %d calls", n)
	}
}

func TestEveryFieldOfARoleReachesSTS(t *testing.T) {
	t.Parallel()
	const arn, policyARN, policy = "arn:aws:iam::222222222222:role/full", "arn:aws:iam::aws:policy/ReadOnlyAccess", `{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"ec2:*","Resource":"*"}]}`
	e := newEnvironment(t)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Trusts: []string{brokerRole}, AllowTagSession: true, AllowSetSourceIdentity: true})
	e.apply(controllerIdentity, role("full", arn, fmt.Sprintf(`allowedNamespaces: {list: [$A]}, sessionName: spinner, durationSeconds: 900,
		inlinePolicy: %q, policyARNs: [%q], externalID: "007", tags: {company: acme industries}, transitiveTags: [company], sourceIdentity: alex,
		sourceIdentityRef: {kind: AWSClusterControllerIdentity, name: default}`, policy, policyARN)))
	e.serve().serves(aws(e.a, "AWSClusterRoleIdentity/full"), arn)

	sent := e.Cloud.STS.Calls(cloudsim.AssumeRole, arn)[0].Params
	for param, want := range map[string]string{
		"RoleSessionName": "spinner", "DurationSeconds": "900", "Policy": policy, "PolicyArns.member.1.arn": policyARN, "ExternalId": "007",
		"Tags.member.1.Value": "acme industries", "TransitiveTagKeys.member.1": "company", "SourceIdentity": "alex",
	} {
		if got := sent.Get(param); got != want {
			t.Errorf("%s is %q, want %q", param, got, want)
		}
	}
}

func TestCAPAsObjectsAreReadAsTheyStandAndOursAreThenIgnored(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.InstallCRDs(t, kubetest.CAPA)
	user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/capa", AccessKeyID: "AKIACAPA000000000000", SecretAccessKey: "capa-key"}
	e.Cloud.STS.SetUser(user)
	arn := e.newRole("222222222222", "workload", user.ARN)
	e.apply(controllerIdentity, awsSecret("namespace: $B, name: keys", user),
		capaResource("AWSClusterStaticIdentity", "name: keys", "secretRef: keys, allowedNamespaces: {}"),
		capaResource("AWSClusterRoleIdentity", "name: workload",
			fmt.Sprintf("roleARN: %q, allowedNamespaces: {list: [$A]}, sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: keys}", arn)))

	b := e.serve("--aws-identities=capa", "--aws-secret-namespace="+e.b, "--watch-namespaces="+e.a)
	b.serves(aws(e.a, "AWSClusterRoleIdentity/workload"), arn)
	b.refuses(aws(e.a, ""), brokerv1.ReasonCredentialNotFound)
	e.serve().refuses(aws(e.a, "AWSClusterRoleIdentity/workload"), brokerv1.ReasonCredentialNotFound)
}
