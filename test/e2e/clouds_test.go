package e2e_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/google/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

const (
	cloudsNamespace = "simulated-clouds"
	cloudsHost      = "clouds." + cloudsNamespace + ".svc"
	cloudsURL       = "https://" + cloudsHost + ":8443"
	armAudience     = "https://management.core.windows.net/"
)

// startClouds runs the simulated clouds in the cluster, and has them trust its ServiceAccount tokens.
func (e *environment) startClouds() {
	e.reserve(cloudsNamespace)
	e.restrict(cloudsNamespace)
	e.apply(`{apiVersion: v1, kind: Service, metadata: {namespace: %s, name: clouds},
  spec: {selector: {app: clouds}, ports: [{name: clouds, port: 8443}, {name: control, port: 8080}]}}`, cloudsNamespace)
	e.createPod(workloadPod(cloudsNamespace, "clouds", "clouds", cloudsHost))
	var ca []byte
	e.await(func() error { return e.tryClouds("ca", nil, &ca) })
	issuer, jwks := e.Issuer(e.t)
	e.callClouds("trust-issuer", map[string]string{"URL": issuer, "JWKS": string(jwks)}, nil)
	e.issuer, e.cloudsCA = issuer, string(ca)
}

// cloudValues are the chart's values for the simulated clouds. Their CA reaches the pods
// in an annotation, so that no namespace has to be prepared for it.
func (s *suite) cloudValues() string {
	return fmt.Sprintf(`
pods:
  annotations: {clouds-ca: %[1]q}
keyvault:
  env: &env
  - {name: SSL_CERT_FILE, value: /clouds/ca.crt}
  - {name: AWS_ENDPOINT_URL_STS, value: %[2]q}
  volumeMounts: &mounts [{name: clouds, mountPath: /clouds}]
  volumes: &volumes
  - name: clouds
    downwardAPI: {items: [{path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['clouds-ca']"}}]}
broker:
  env: *env
  volumeMounts: *mounts
  volumes: *volumes
  azure:
    endpoints: {authorityHost: %[2]q, armEndpoint: %[2]q, armAudience: %[3]q}
`, s.cloudsCA, cloudsURL, armAudience)
}

// tryClouds makes one of the calls in workload/clouds.go, through the API server.
func (e *environment) tryClouds(call string, argument, result any) error {
	reply, err := e.Clientset.CoreV1().RESTClient().Post().Namespace(cloudsNamespace).Resource("services").Name("clouds:control").
		SubResource("proxy").Suffix(call).Body(testenv.Must(json.Marshal(argument))).DoRaw(e.ctx)
	if err != nil || result == nil {
		return err
	}
	return json.Unmarshal(reply, result)
}

func (e *environment) callClouds(call string, argument, result any) {
	e.t.Helper()
	testenv.NoError(e.t, e.tryClouds(call, argument, result))
}

// expectOwners asks the clouds whose tokens a program printed. An owner is a client ID or a role's ARN.
func (e *environment) expectOwners(printed string, want ...string) {
	e.t.Helper()
	var got []string
	for token := range strings.FieldsSeq(printed) {
		var owner string
		e.callClouds("owner", token, &owner)
		got = append(got, owner)
	}
	if !slices.Equal(got, want) {
		e.t.Errorf("the tokens belong to %q, want %q", got, want)
	}
}

// A tenant is a namespace with a federated identity in each cloud.
type tenant struct {
	namespace, clientID, roleARN string
	// vault is the name in Azure of the vault that addVault creates.
	vault string
}

func newApp() cloudsim.App {
	return cloudsim.App{TenantID: uuid.NewString(), ClientID: uuid.NewString(), Subscriptions: []string{uuid.NewString()}}
}

func (e *environment) addTenant(namespace string) tenant {
	e.t.Helper()
	trust := func(serviceAccount string) []cloudsim.Federation {
		return []cloudsim.Federation{{Issuer: e.issuer, Subject: cloudsim.Subject(namespace, serviceAccount)}}
	}
	app := newApp()
	app.Federations = trust("aso-workload")
	n := tenant{namespace, app.ClientID, "arn:aws:iam::222222222222:role/" + namespace, "kv-" + app.ClientID[:8]}
	e.callClouds("add-app", app, nil)
	e.callClouds("add-role", cloudsim.Role{ARN: n.roleARN, Federations: trust("aws-workload")}, nil)
	e.restrict(namespace)
	e.apply(`
{apiVersion: v1, kind: Secret, metadata: {namespace: %[1]s, name: aso-credential},
  stringData: {AZURE_SUBSCRIPTION_ID: %[2]q, AZURE_TENANT_ID: %[3]q, AZURE_CLIENT_ID: %[4]q}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: aso-workload}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {namespace: %[1]s, name: aws-workload}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AWSServiceAccountIdentity, metadata: {namespace: %[1]s, name: aws-workload}, spec: {roleARN: %[5]q}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AzureResourceGroup, metadata: {namespace: %[1]s, name: group}, spec: {azureName: rg}}`,
		namespace, app.Subscriptions[0], app.TenantID, app.ClientID, n.roleARN)
	return n
}

// addRoleIdentity gives a namespace an AWSClusterRoleIdentity that is assumed with static keys, and returns the role's ARN.
func (e *environment) addRoleIdentity(name, namespace string) string {
	e.t.Helper()
	user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/keys", AccessKeyID: "AKIASTATICEXAMPLEKEY", SecretAccessKey: "secret"}
	role := cloudsim.Role{ARN: "arn:aws:iam::123456789012:role/" + name, Trusts: []string{user.ARN}}
	e.callClouds("add-user", user, nil)
	e.callClouds("add-role", role, nil)
	e.applyUntilTheEnd(`
{apiVersion: v1, kind: Secret, metadata: {namespace: credbroker-system, name: keys}, stringData: {AccessKeyID: %[4]s, SecretAccessKey: %[5]s}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AWSClusterStaticIdentity, metadata: {name: %[1]s},
  spec: {allowedNamespaces: {list: [%[2]s]}, secretRef: {name: keys}}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: AWSClusterRoleIdentity, metadata: {name: %[1]s},
  spec: {allowedNamespaces: {list: [%[2]s]}, roleARN: %[3]q, sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: %[1]s}}}`,
		name, namespace, role.ARN, user.AccessKeyID, user.SecretAccessKey)
	return role.ARN
}

// addVault creates a tenant's KeyVault, and waits until it is ready.
func (e *environment) addVault(n tenant) {
	e.t.Helper()
	e.apply(`{apiVersion: credbroker.dev/v1alpha1, kind: KeyVault, metadata: {namespace: %s, name: vault},
  spec: {azureName: %s, location: westeurope, owner: {name: group}, tags: {team: shop},
    properties: {createMode: createOrRecover, sku: {name: standard}, enableRbacAuthorization: true, networkAcls: {defaultAction: Deny}}}}`,
		n.namespace, n.vault)
	e.awaitVaultReady(n)
}

func (e *environment) awaitVaultReady(n tenant) {
	e.t.Helper()
	e.await(func() error {
		var vault v1alpha1.KeyVault
		if err := e.Client.Get(e.ctx, client.ObjectKey{Namespace: n.namespace, Name: "vault"}, &vault); err != nil {
			return err
		}
		if state := e.vaultInAzure(n); !state.Live || !isReady(&vault) {
			return fmt.Errorf("the vault is %+v in Azure, and has the status %+v", state, vault.Status)
		}
		return nil
	})
}

func isReady(vault *v1alpha1.KeyVault) bool {
	return slices.ContainsFunc(vault.Status.Conditions, func(c v1alpha1.Condition) bool { return c.Type == "Ready" && c.Status == "True" })
}

// A vaultState says what has become of a vault in Azure, and how many calls have named it.
type vaultState struct {
	Live, SoftDeleted bool
	Reads, Writes     int
	Tags              map[string]string
	Properties        map[string]any
}

func (e *environment) vaultInAzure(n tenant) (state vaultState) {
	e.t.Helper()
	e.callClouds("vault", n.vault, &state)
	return state
}
