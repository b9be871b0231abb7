package cluster_test

import (
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const readNamedSecrets = `
- {apiGroups: [""], resources: [secrets], resourceNames: [aso-credential, listed], verbs: [get, list, watch]}`

func TestWithSecretNamesNoOtherIsReadOrTakenForAbsent(t *testing.T) {
	t.Parallel()
	for name, watched := range map[string]bool{"in the whole cluster": false, "in a few namespaces": true} {
		t.Run(name, func(t *testing.T) {
			e := newEnvironment(t)
			global, own, listed := e.newApp(), e.newApp(), e.newApp()
			user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/root", AccessKeyID: "AKIAROOT000000000000", SecretAccessKey: "key"}
			e.Cloud.STS.SetUser(user)
			e.apply(grant("namespaces: {all: true}, azure: {allowGlobal: true}, aws: {allowSources: ['*']}"), azureSecret(globalSecret, global),
				azureSecret(secretOfA, own), azureSecret("namespace: $A, name: listed", listed), azureSecret("namespace: $A, name: other", e.newApp()), group("other"),
				awsSecret("namespace: $SYSTEM, name: keys", user), awsSecret("namespace: $A, name: keys", user),
				resource(staticKind, "name: own", forAll+"secretRef: {name: keys}"), resource(staticKind, "name: elsewhere", forAll+"secretRef: {name: keys, namespace: $A}"))
			e.allow("", readClusterKinds+readNamedSecrets+readGroups+federate)
			e.allow(e.system, readSecrets)
			flags, later := []string{"--secret-names=listed"}, e.b
			if watched {
				flags = append(flags, "--watch-namespaces="+e.a+","+e.b)
			}
			b := e.serve(flags...)

			for _, consistent := range []bool{false, true} {
				ask := func(target *brokerv1.Target) *brokerv1.Target {
					target.ConsistentRead = consistent
					return target
				}
				b.serves(ask(azure(e.a, nil)), own.ClientID)
				b.serves(ask(azure(e.a, &brokerv1.AzureTarget{CredentialFrom: new("listed")})), listed.ClientID)
				b.serves(ask(azure(e.b, nil)), global.ClientID)
				b.serves(ask(aws(e.a, staticKind+"/own")), user.ARN)
				for _, target := range []*brokerv1.Target{
					azure(e.a, &brokerv1.AzureTarget{CredentialFrom: new("other")}), azure(e.b, &brokerv1.AzureTarget{CredentialFrom: new("missing")}),
					azure(e.a, &brokerv1.AzureTarget{Owner: groupOwner}), azure(e.a, &brokerv1.AzureTarget{LastCredential: "other", Deleting: true}),
					aws(e.a, staticKind+"/elsewhere"),
				} {
					_, err := b.token(ask(target))
					testenv.NoError(t, refused(err, brokerv1.ReasonCredentialInvalid, "--secret-names"))
				}
			}

			if !watched {
				later = e.Namespace(t, "later")
			}
			s, app := b.watch(azure(later, nil), global.ClientID), e.newApp()
			e.apply(azureSecret("name: aso-credential, namespace: "+later, app))
			s.ends(brokerv1.ReasonIdentityChanged)
			b.serves(azure(later, nil), app.ClientID)

			report, _, code := testenv.Run(t, nil, testenv.Binary(t),
				append([]string{"check", "--kubeconfig=" + kubetest.Kubeconfig(t, e.config), "--broker-namespace=" + e.system}, flags...)...)
			if testenv.WantMentions(t, report, "Secret/"+e.a+"/listed", "Secret/"+e.a+"/other", "--secret-names"); code != 1 {
				t.Errorf("check exits with %d", code)
			}
		})
	}
}
