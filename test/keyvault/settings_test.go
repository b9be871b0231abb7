package keyvault_test

import (
	"encoding/json"
	"fmt"
	"reflect"
	"testing"

	"github.com/google/uuid"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// inUse gives a vault a value other than the default in every property that controls access.
func inUse(v *cloudsim.Vault) {
	const properties = `{"tenantId": %[1]q, "publicNetworkAccess": "SecuredByPerimeter", "enableRbacAuthorization": true,
		"enabledForDeployment": true, "enabledForDiskEncryption": true, "enabledForTemplateDeployment": true,
		"accessPolicies": [{"tenantId": %[1]q, "objectId": %[1]q, "permissions": {"keys": ["get"]}}],
		"networkAcls": {"bypass": "None", "defaultAction": "Deny", "ipRules": [{"value": "192.0.2.1/32"}], "virtualNetworkRules": [{"id": "/subnet"}]}}`
	v.Properties = testenv.Must(decodeJSON(fmt.Sprintf(properties, uuid.NewString()))).(map[string]any)
}

func decodeJSON(text string) (value any, err error) {
	err = json.Unmarshal([]byte(text), &value)
	return value, err
}

func (v vault) expectProperty(name string, want any) {
	v.t.Helper()
	if got := v.azure().Properties[name]; !reflect.DeepEqual(got, want) {
		v.t.Errorf("in Azure %s is %v, want %v", name, got, want)
	}
}

func TestOmittedSettings(t *testing.T) {
	each(t, often, map[string]func(*testing.T, *tenant){
		"adopting a vault neither opens nor locks it": func(_ *testing.T, team *tenant) {
			for _, firewall := range []*v1alpha1.KeyVaultNetworkACLs{nil, {}} {
				v := team.vault("default").existing(inUse, untagged).adopting()
				v.Spec.Properties.NetworkACLs = firewall
				before := v.azure().Properties
				v.apply().await("Succeeded")
				v.awaitSyncs()
				v.expectCalls(cloudsim.PutVault, 1)
				delete(before, "sku")
				for name, want := range before {
					v.expectProperty(name, want)
				}
			}
		},
		"new rules leave the rest of the firewall": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(inUse)
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{IPRules: []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.2"}}}
			v.apply().await("Succeeded")
			v.expectProperty("networkAcls", testenv.Must(decodeJSON(
				`{"bypass": "None", "defaultAction": "Deny", "ipRules": [{"value": "192.0.2.2/32"}], "virtualNetworkRules": [{"id": "/subnet"}]}`)))
		},
		"an explicit false or empty list is applied, and repaired": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(inUse).apply()
			for name, value := range map[string]string{
				"enableRbacAuthorization": "false", "enabledForDeployment": "false", "enabledForDiskEncryption": "false", "enabledForTemplateDeployment": "false",
				"accessPolicies": "[]",
				"networkAcls":    `{"bypass": "AzureServices", "defaultAction": "Allow", "ipRules": [], "virtualNetworkRules": []}`,
			} {
				v.set(name, value)
				v.await("Succeeded")
				v.expectProperty(name, testenv.Must(decodeJSON(value)))
			}
			v.cloud.ARM.EditVault(v.Spec.AzureName, inUse)
			v.awaitSyncs()
			v.expectProperty("enableRbacAuthorization", false)
		},
		"a Go program can write false": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(inUse)
			v.Spec.Properties.EnabledForDeployment = new(false)
			v.apply().await("Succeeded")
			v.expectProperty("enabledForDeployment", false)
		},
		"rules alone close a new vault": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{IPRules: []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.2"}}}
			v.apply().await("Succeeded")
			v.expectAdmits("any address", false)
		},
		"rules alone do not lock a live vault, which is not Ready until the spec decides": func(_ *testing.T, team *tenant) {
			for action, open := range map[string]bool{"Allow": true, "Deny": false} {
				v := team.vault("default").existing(untagged).adopting()
				v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{IPRules: []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.2"}}}
				v.apply().await("FirewallOpen", "defaultAction")
				v.expect(updated)
				v.expectAdmits("any address", true)
				v.set("networkAcls", `{"defaultAction": "`+action+`"}`)
				v.await("Succeeded")
				v.expectAdmits("any address", open)
			}
		},
		"rules under Allow get a warning": func(_ *testing.T, team *tenant) {
			v := team.vault("default")
			v.Spec.Properties.NetworkACLs = &v1alpha1.KeyVaultNetworkACLs{DefaultAction: "Allow", IPRules: []v1alpha1.KeyVaultIPRule{{Value: "192.0.2.2"}}}
			v.apply().await("Succeeded", "defaultAction")
			v.awaitEvent("FirewallOpen", "defaultAction")
		},
		"access policies under inherited RBAC get a warning": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(inUse)
			v.Spec.Properties.AccessPolicies = []v1alpha1.KeyVaultAccessPolicy{{ObjectID: uuid.NewString()}}
			v.apply().await("Succeeded", "accessPolicies", "RBAC")
		},
		"a vault with no retention gets the spec's": func(_ *testing.T, team *tenant) {
			v := team.vault("default").existing(inUse)
			v.Spec.Properties.SoftDeleteRetentionInDays = new(int32(7))
			v.apply().await("Succeeded")
			v.expectProperty("softDeleteRetentionInDays", 7.0)
		},
		"a credential that names its tenant by domain": func(t *testing.T, team *tenant) {
			team.app.Domain = team.namespace + ".example"
			team.cloud.Entra.SetApp(team.app)
			byDomain := team.app
			byDomain.TenantID = team.app.Domain
			team.Apply(t, team.secret("aso-credential", byDomain))
			v := team.vault("default")
			v.Spec.Properties.AccessPolicies = []v1alpha1.KeyVaultAccessPolicy{{ObjectID: uuid.NewString()}}
			v.apply().await("Succeeded")
			v.expectProperty("tenantId", team.app.TenantID)
		},
	})
}

func (n *tenant) configMap(name, data string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {namespace: %s, name: %s}, data: {%s}}", n.namespace, name, data)
}

func TestIDsFromConfigMaps(t *testing.T) {
	tenantID, clientID, principalID := uuid.NewString(), uuid.NewString(), uuid.NewString()
	ids := fmt.Sprintf(`tenant: %s, client: %s, principal: "%s\n"`, tenantID, clientID, principalID)
	each(t, often, map[string]func(*testing.T, *tenant){
		"the fields of ASO's samples work": func(t *testing.T, team *tenant) {
			team.Apply(t, team.configMap("identity", ids))
			for _, vaultTenant := range []string{"tenantIdFromConfig: {name: identity, key: tenant}", "tenantId: " + tenantID} {
				v := team.vault("")
				v.Spec.AzureName = v.Name
				team.Apply(t, fmt.Sprintf(`
apiVersion: credbroker.dev/v1alpha1
kind: KeyVault
metadata: {namespace: %s, name: %s, labels: {environment: %s}}
spec:
  location: northeurope
  owner: {name: group}
  properties:
    createMode: createOrRecover
    sku: {family: A, name: standard}
    %s
    accessPolicies:
    - tenantIdFromConfig: {name: identity, key: tenant}
      objectIdFromConfig: {name: identity, key: principal}
      applicationIdFromConfig: {name: identity, key: client}
      permissions: {secrets: [list], storage: [get]}
    - {tenantId: %[5]s, objectId: %[5]s, permissions: {keys: [get]}}`, v.namespace, v.Name, team.name, vaultTenant, tenantID))
				v.await("Succeeded")
				v.expectProperty("tenantId", tenantID)
				v.expectProperty("accessPolicies", testenv.Must(decodeJSON(fmt.Sprintf(`[
					{"tenantId": %[1]q, "objectId": %[2]q, "applicationId": %[3]q, "permissions": {"secrets": ["list"], "storage": ["get"]}},
					{"tenantId": %[1]q, "objectId": %[1]q, "permissions": {"keys": ["get"]}}]`, tenantID, principalID, clientID))))
			}
		},
		"a missing or bad value writes nothing, and does not stop a deletion": func(t *testing.T, team *tenant) {
			team.Apply(t, team.tenant(t).configMap("identity", ids)) // in another namespace
			v := team.vault("default")
			v.Spec.Properties.AccessPolicies = []v1alpha1.KeyVaultAccessPolicy{{ObjectIDFromConfig: &v1alpha1.ConfigMapReference{Name: "identity", Key: "principal"}}}
			if ready := readyOf(v.apply().await("WaitingForConfigMap", "no ConfigMap identity")); ready.Severity != v1alpha1.SeverityWarning {
				t.Errorf("the severity is %q", ready.Severity)
			}
			team.Apply(t, team.configMap("identity", "other: x"))
			v.await("WaitingForConfigMap", "no key principal")
			team.Apply(t, team.configMap("identity", "principal: private-text"))
			if message := readyOf(v.await("WaitingForConfigMap", "GUID")).Message; testenv.Mentions(message, "private-text") == nil {
				t.Errorf("the message shows the value: %s", message)
			}
			v.expectNoWrites()

			team.Apply(t, team.configMap("identity", ids))
			v.await("Succeeded")
			team.Delete(t, team.configMap("identity", ""))
			v.await("WaitingForConfigMap")
			v.expectCalls(cloudsim.PutVault, 1)
			v.remove()
			v.expect(createdThenDeleted)
		},
	})
}
