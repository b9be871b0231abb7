package cluster_test

import (
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
)

// In these tests a stream shows when the broker has seen a change, so the reply
// that follows is checked once, and not waited for.

func (b *broker) refusesNow(target *brokerv1.Target, reason brokerv1.Reason) {
	b.t.Helper()
	_, err := b.token(target)
	testenv.NoError(b.t, refused(err, reason))
}

func (b *broker) repeatsNow(target *brokerv1.Target, streamed *brokerv1.Token) {
	b.t.Helper()
	if token, err := b.token(target); token.GetFingerprint() != streamed.GetFingerprint() {
		b.t.Fatalf("the next reply has token %q (%v), and the stream %s", token.GetFingerprint(), err, streamed.GetFingerprint())
	}
}

func TestRotatingAnAzureSecretReachesRepliesAndStreams(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newApp()
	e.apply(azureSecret(secretOfA, app))
	b := e.serve()
	target := azure(e.a, nil)
	s := b.watch(target, app.ClientID)

	app.Secrets = []string{"rotated"}
	e.Cloud.Entra.SetApp(app)
	e.apply(azureSecret(secretOfA, app))
	b.repeatsNow(target, s.sends(app.ClientID))
	if calls := e.Cloud.Entra.Calls(cloudsim.ClientCredentials, app.ClientID); len(calls) != 2 || calls[1].Params.Get("client_secret") != "rotated" {
		t.Errorf("Entra got %d calls, want a second one with the new secret", len(calls))
	}
}

func TestRotatingTheKeysAtTheRootOfAChainReachesEveryNamespace(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/root", AccessKeyID: "AKIAOLD0000000000000", SecretAccessKey: "old"}
	e.Cloud.STS.SetUser(user)
	arn := e.newRole("222222222222", "workload", user.ARN)
	e.apply(awsSecret("namespace: $SYSTEM, name: keys", user),
		resource("AWSClusterStaticIdentity", "name: keys", "secretRef: {name: keys}, allowedNamespaces: {}"),
		role("workload", arn, "allowedNamespaces: {}, sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: keys}"))
	b := e.serve()
	streams := []*stream{b.watch(aws(e.a, "AWSClusterRoleIdentity/workload"), arn), b.watch(aws(e.b, "AWSClusterRoleIdentity/workload"), arn)}

	user.AccessKeyID, user.SecretAccessKey = "AKIANEW0000000000000", "new"
	e.Cloud.STS.SetUser(user)
	e.apply(awsSecret("namespace: $SYSTEM, name: keys", user))
	for _, s := range streams {
		if session, _ := e.Cloud.STS.Lookup(s.sends(arn).GetAws().GetAccessKeyId()); session.ParentKeyID != user.AccessKeyID {
			t.Errorf("the session comes from key %s", session.ParentKeyID)
		}
	}
}

func TestEditingAnIdentityReachesRepliesAndStreams(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	first, second := e.newRole("222222222222", "first", brokerRole), e.newRole("222222222222", "second", brokerRole)
	e.apply(controllerIdentity, role("workload", first, "allowedNamespaces: {list: [$A, $B]}"))
	b := e.serve()
	target := aws(e.a, "AWSClusterRoleIdentity/workload")
	s := b.watch(target, first)

	e.apply(role("workload", second, "allowedNamespaces: {list: [$A, $B]}"))
	b.repeatsNow(target, s.sends(second))

	e.apply(role("workload", second, "allowedNamespaces: {list: [$B]}"))
	s.ends(brokerv1.ReasonNamespaceNotAllowed)
	b.refusesNow(target, brokerv1.ReasonNamespaceNotAllowed)
}

func TestRemovingANamespacesLabelEndsWhatItWasSelectedFor(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	arn := e.newRole("222222222222", "workload", brokerRole)
	e.apply(controllerIdentity, role("workload", arn, "allowedNamespaces: {selector: {matchLabels: {tier: gold}}}"),
		grant("namespaces: {selector: {matchLabels: {tenant: 'yes'}}}, aws: {}"))
	label := func(labels string) { e.Apply(t, e.expand(core("Namespace", "name: $A, labels: {"+labels+"}"))) }
	label("tier: gold, tenant: 'yes'")
	b := e.serve()
	target := aws(e.a, "AWSClusterRoleIdentity/workload")

	for remaining, reason := range map[string]brokerv1.Reason{
		"tenant: 'yes'": brokerv1.ReasonNamespaceNotAllowed,
		"tier: gold":    brokerv1.ReasonCallerNotGranted,
	} {
		label("tier: gold, tenant: 'yes'")
		s := b.watch(target, arn)
		label(remaining)
		s.ends(reason)
		b.refusesNow(target, reason)
	}
}

func TestDisablingACredentialEndsItsStreamsUntilItIsEnabled(t *testing.T) {
	t.Parallel()
	const disabled = ", annotations: {credbroker.dev/disabled: leaked}"
	e := newEnvironment(t)
	app, arn := e.newApp(), e.newRole("222222222222", "workload", brokerRole)
	e.apply(azureSecret(secretOfA, app), azureSecret(globalSecret, e.newApp()), controllerIdentity, role("workload", arn, "allowedNamespaces: {}"))
	b := e.serve()

	for _, c := range []struct {
		target          *brokerv1.Target
		holder, on, off string
	}{
		{azure(e.a, nil), app.ClientID, azureSecret(secretOfA, app), azureSecret(secretOfA+disabled, app)},
		// The controller identity is immutable, but can still be stopped.
		{aws(e.a, "AWSClusterRoleIdentity/workload"), arn, controllerIdentity, resource("AWSClusterControllerIdentity", "name: default"+disabled, "allowedNamespaces: {}")},
	} {
		s := b.watch(c.target, c.holder)
		e.apply(c.off)
		s.ends(brokerv1.ReasonCredentialDisabled)
		b.refusesNow(c.target, brokerv1.ReasonCredentialDisabled)
		e.apply(c.on)
		b.serves(c.target, c.holder)
	}
}

func TestDeletingAGrantEndsItsStreams(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newApp()
	e.apply(azureSecret(secretOfA, app))
	b := e.serve()
	s := b.watch(azure(e.a, nil), app.ClientID)

	e.delete(grant(""))
	s.ends(brokerv1.ReasonCallerNotGranted)
	b.refusesNow(azure(e.a, nil), brokerv1.ReasonCallerNotGranted)
}

func TestDisablingANamespaceEndsItsStreamsAloneUntilItIsEnabled(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app, arn := e.newApp(), e.newRole("222222222222", "workload", brokerRole)
	e.apply(azureSecret(globalSecret, app), controllerIdentity, role("workload", arn, "allowedNamespaces: {}"))
	b := e.serve()
	streams := []*stream{b.watch(azure(e.a, nil), app.ClientID), b.watch(aws(e.a, "AWSClusterRoleIdentity/workload"), arn)}

	e.Apply(t, e.expand(core("Namespace", "name: $A, annotations: {credbroker.dev/disabled: offboarding}")))
	for _, s := range streams {
		s.ends(brokerv1.ReasonCredentialDisabled)
	}
	b.refusesNow(azure(e.a, nil), brokerv1.ReasonCredentialDisabled)
	b.serves(azure(e.b, nil), app.ClientID)

	e.Apply(t, e.expand(core("Namespace", "name: $A")))
	b.serves(azure(e.a, nil), app.ClientID)
}
