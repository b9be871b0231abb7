package cluster_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

const manyNamespaces = 200

// labelledNamespaces creates namespaces that the returned selector matches.
func (e *environment) labelledNamespaces() (names []string, selector string) {
	e.t.Helper()
	for i := range manyNamespaces {
		names = append(names, fmt.Sprint(e.a, "-", i))
		e.Apply(e.t, e.expand(core("Namespace", "name: "+names[i]+", labels: {team: $A}")))
	}
	return names, "{selector: {matchLabels: {team: $A}}}"
}

func sharedIdentity(app cloudsim.App, spec string) string {
	return resource("AzureSharedIdentity", "name: previews", fmt.Sprintf("tenantID: %q, clientID: %q, %s", app.TenantID, app.ClientID, spec))
}

func secretWith(metadata, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {%s}, stringData: {%s}}", metadata, data)
}

func sharedReference(metadata string, app cloudsim.App) string {
	return secretWith(metadata, fmt.Sprintf("AZURE_SUBSCRIPTION_ID: %q, AZURE_SHARED_IDENTITY: previews", app.Subscriptions[0]))
}

// newAppOfTheBroker registers an app whose one federated credential is for the broker's own token.
func (e *environment) newAppOfTheBroker() cloudsim.App {
	e.t.Helper()
	e.writeFile(brokerTokenFile, e.Token(e.t, e.system, "credbroker", "api://AzureADTokenExchange"))
	return e.newApp(e.trusting(e.system, "credbroker"))
}

func TestManyNamespacesShareOneAzureIdentityAndLeaveItOneAtATime(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newAppOfTheBroker()
	namespaces, selector := e.labelledNamespaces()
	e.apply(grant("namespaces: {all: true}, azure: {allowIdentities: [previews]}"), sharedIdentity(app, "allowedNamespaces: "+selector))
	for _, namespace := range namespaces {
		e.Apply(t, sharedReference("name: aso-credential, namespace: "+namespace, app))
	}
	b := e.serve()

	var streams []*stream
	for _, namespace := range namespaces {
		streams = append(streams, b.watch(azure(namespace, nil), app.ClientID))
	}
	if id := b.serves(azure(namespaces[0], nil), app.ClientID).GetIdentity(); id.GetSource() != "AzureSharedIdentity/previews" || !id.GetShared() {
		t.Errorf("the identity is %v", id)
	}
	if calls := e.Cloud.Entra.Count(cloudsim.ClientCredentials, cloudsim.Any); calls != 1 {
		t.Errorf("Entra got %d calls, want 1", calls)
	}

	e.Apply(t, core("Namespace", "name: "+namespaces[0]))
	streams[0].ends(brokerv1.ReasonNamespaceNotAllowed)

	// The other streams are still open, so they follow the identity to another app.
	next := e.newAppOfTheBroker()
	e.apply(sharedIdentity(next, "allowedNamespaces: "+selector))
	for _, s := range streams[1:] {
		s.sends(next.ClientID)
	}
}

func TestATenantCannotReachASharedIdentityByAnotherRoute(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newAppOfTheBroker()
	app.Secrets, app.ExtraTenants = []string{"of-the-identity"}, []string{fx.GUID("other tenant")}
	e.Cloud.Entra.SetApp(app)
	ids := fmt.Sprintf("AZURE_SUBSCRIPTION_ID: %q, AZURE_TENANT_ID: %q, AZURE_CLIENT_ID: %q", app.Subscriptions[0], app.TenantID, app.ClientID)
	e.apply(grant("namespaces: {all: true}, azure: {allowIdentities: [previews]}"),
		sharedIdentity(app, "allowedNamespaces: {list: [$A]}, secretRef: {name: previews}"),
		secretWith("namespace: $SYSTEM, name: previews", "AZURE_CLIENT_SECRET: of-the-identity"),
		sharedReference(secretOfA, app), sharedReference(secretOfB, app),
		strings.Replace(sharedReference("namespace: $A, name: more-tenants", app), "stringData: {", "stringData: {AZURE_ADDITIONAL_TENANTS: "+app.ExtraTenants[0]+", ", 1),
		secretWith("namespace: $B, name: by-shared-federation", ids),
		secretWith("namespace: $B, name: by-pod-identity", ids+", AUTH_MODE: podidentity"),
		secretWith("namespace: $B, name: by-own-federation", ids+", AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: aso-workload"),
		core("ServiceAccount", "namespace: $B, name: aso-workload"))
	b := e.serve("--azure-shared-federation=*", "--azure-allow-pod-identity")
	from := func(namespace, secret string) *brokerv1.Target {
		return azure(namespace, &brokerv1.AzureTarget{CredentialFrom: &secret})
	}
	b.serves(azure(e.a, nil), app.ClientID)

	b.refusesNow(azure(e.b, nil), brokerv1.ReasonNamespaceNotAllowed)
	b.refuses(from(e.b, "by-shared-federation"), brokerv1.ReasonCredentialInvalid, "AZURE_SHARED_IDENTITY")
	b.refuses(from(e.b, "by-pod-identity"), brokerv1.ReasonCredentialInvalid, "AZURE_SHARED_IDENTITY")
	b.refusesNow(from(e.b, "by-own-federation"), brokerv1.ReasonCloudRefused)
	b.refusesNow(from(e.system, "previews"), brokerv1.ReasonCredentialInvalid)
	b.refusesNow(from(e.a, "more-tenants"), brokerv1.ReasonCredentialInvalid)
	_, err := b.service.GetToken(t.Context(), &brokerv1.GetTokenRequest{
		Target: azure(e.a, nil), Options: &brokerv1.TokenOptions{Azure: &brokerv1.AzureTokenOptions{TenantId: app.ExtraTenants[0]}},
	})
	testenv.NoError(t, refused(err, brokerv1.ReasonInvalidRequest, "spec.additionalTenants"))
}

func TestASharedIdentityIsReadyOnlyWithAUsableSecret(t *testing.T) {
	t.Parallel()
	const metadata = "namespace: $SYSTEM, name: previews"
	e := newEnvironment(t)
	e.allowStatus()
	app := e.newApp()
	identity := sharedIdentity(app, "allowedNamespaces: {}, secretRef: {name: previews}")
	e.apply(identity)
	e.serve("--write-status")
	e.awaitReady(identity, "False CREDENTIAL_NOT_FOUND")

	e.apply(secretWith(metadata, "AZURE_CLIENT_SECRET: s"))
	e.awaitReady(identity, "True Valid")

	e.apply(azureSecret(metadata, app))
	e.awaitReady(identity, "False CREDENTIAL_INVALID")
}

func TestManyNamespacesOnOneRoleEachGetTheirOwnSession(t *testing.T) {
	t.Parallel()
	const arn = "arn:aws:iam::222222222222:role/tenants"
	e := newEnvironment(t)
	jump := e.newRole("111111111111", "jump", brokerRole)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Trusts: []string{jump}, AllowTagSession: true, AllowSetSourceIdentity: true})
	namespaces, selector := e.labelledNamespaces()
	e.apply(grant("namespaces: {all: true}, awsRoleIdentities: [tenants]"), controllerIdentity, role("jump", jump, "allowedNamespaces: {}"),
		role("tenants", arn, "allowedNamespaces: "+selector+`, sourceIdentityRef: {kind: AWSClusterRoleIdentity, name: jump},
			sessionName: "k8s-{namespace}", sourceIdentity: "{namespace}", tags: {namespace: "{namespace}"}`))
	b := e.serve()

	// The second round is served from the cache.
	for range 2 {
		var requests sync.WaitGroup
		for _, namespace := range namespaces {
			requests.Go(func() {
				token, err := b.token(aws(namespace, "AWSClusterRoleIdentity/tenants"))
				session, _ := e.Cloud.STS.Lookup(token.GetAws().GetAccessKeyId())
				if session.Tags["namespace"] != namespace || session.SourceIdentity != namespace || !strings.HasSuffix(session.ARN, "/k8s-"+namespace) {
					t.Errorf("%s got the session %s with the tags %v: %v", namespace, session.ARN, session.Tags, err)
				}
			})
		}
		requests.Wait()
	}
	if calls := e.Cloud.STS.Count(cloudsim.Any, cloudsim.Any); calls != manyNamespaces+1 {
		t.Errorf("STS got %d calls, want %d", calls, manyNamespaces+1)
	}
}
