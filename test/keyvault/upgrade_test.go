package keyvault_test

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// The object and the vault, as the release at commit 1be815f left them with default values.
// Today's CRD would refuse the empty applicationId.
const (
	releasedObject = `
apiVersion: credbroker.dev/v1alpha1
kind: KeyVault
metadata:
  namespace: %[1]s
  name: %[2]s
  labels: {environment: %[3]s}
  finalizers: [credbroker.dev/keyvault]
  annotations:
    credbroker.dev/last-credential: aso-credential
    serviceoperator.azure.com/subscription: %[4]q
    serviceoperator.azure.com/resource-id: /subscriptions/%[4]s/resourceGroups/rg/providers/Microsoft.KeyVault/vaults/%[5]s
spec:
  azureName: %[5]s
  location: westus
  owner: {name: group}
  tags: {team: shop}
  properties:
    createMode: %[6]s
    sku: {family: A, name: standard}
    enabledForDeployment: true
    accessPolicies: [{objectId: app, applicationId: "", permissions: {secrets: [get]}}]
    networkAcls: {%[7]s ipRules: [{value: 192.0.2.1}]}
status:
  id: /subscriptions/%[4]s/resourceGroups/rg/providers/Microsoft.KeyVault/vaults/%[5]s
  vaultUri: https://%[5]s.vault.azure.net/
  conditions: [{type: Ready, status: "True", reason: Succeeded, message: It matches., observedGeneration: 1, lastTransitionTime: "2026-01-01T00:00:00Z"}]`

	releasedProperties = `{"tenantId": %[1]q, "sku": {"family": "A", "name": "standard"}, "enableSoftDelete": true, "publicNetworkAccess": "Enabled",
	"enableRbacAuthorization": false, "enabledForDeployment": true, "enabledForDiskEncryption": false, "enabledForTemplateDeployment": false,
	"accessPolicies": [{"tenantId": %[1]q, "objectId": "app", "permissions": {"secrets": ["get"]}}],
	"networkAcls": {"bypass": "AzureServices", "defaultAction": %[2]q, "ipRules": [{"value": "192.0.2.1/32"}], "virtualNetworkRules": []}}`
)

// asReleased makes a vault one that the release manages.
func (v vault) asReleased(defaultAction string) func(*cloudsim.Vault) {
	return func(a *cloudsim.Vault) {
		a.Properties = testenv.Must(decodeJSON(fmt.Sprintf(releasedProperties, v.app.TenantID, defaultAction))).(map[string]any)
		a.Tags = map[string]string{"team": "shop", ownerTag: "default/" + v.namespace + "/" + v.Name}
		if v.Spec.Properties.CreateMode == "createOrPurge" {
			disposable(a)
		}
	}
}

// releasedVault stores an object, and puts its vault in Azure.
func (n *tenant) releasedVault(mode v1alpha1.CreateMode, defaultAction string) vault {
	v, written := n.vault(mode), ""
	if defaultAction == "Deny" {
		written = "defaultAction: Deny,"
	}
	n.store(fmt.Sprintf(releasedObject, n.namespace, v.Name, n.name, n.subscription, v.Spec.AzureName, mode, written))
	return v.existing(v.asReleased(defaultAction))
}

func TestAnUpgrade(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	team := e.tenant(t, v1alpha1.LabelAllowPurge)
	production, open, staging := team.releasedVault("createOrRecover", "Deny"), team.releasedVault("default", "Allow"), team.releasedVault("createOrPurge", "Deny")
	deletedMeanwhile := team.releasedVault("createOrPurge", "Deny")
	e.cloud.ARM.SoftDelete(deletedMeanwhile.Spec.AzureName)
	before := map[vault]cloudsim.Vault{production: production.azure(), open: open.azure(), staging: staging.azure()}
	e.reconcile(t, often)
	step := func(name string, run func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			team.t = t
			run(t)
		})
	}

	step("changes only our own tags, once", func(t *testing.T) {
		for v, was := range before {
			v.awaitSyncs()
			v.expectCalls(cloudsim.PutVault, 1)
			now := v.azure()
			if !reflect.DeepEqual(now.Properties, was.Properties) || !maps.Equal(now.Tags, map[string]string{"team": "shop", ownerTag: v.owner()}) {
				t.Errorf("the vault went from\n%+v to\n%+v", was, now)
			}
		}
	})
	step("does not lock an open vault", func(*testing.T) {
		open.await("FirewallOpen")
		open.expectAdmits("any address", true)
	})
	step("still updates and recovers", func(*testing.T) {
		production.set("sku", `{"name": "premium"}`)
		production.awaitState(updated)
		e.cloud.ARM.SoftDelete(production.Spec.AzureName)
		production.awaitState(updated)
		deletedMeanwhile.awaitState(untouched)
	})
	step("leaves a vault when its object goes, unless manage is written out", func(*testing.T) {
		production.remove()
		production.expect(updated)
		staging.annotate(v1alpha1.AnnotationReconcilePolicy, "manage")
		staging.remove()
		staging.expect(stillDeleted)
	})
	step("recovers for a new object, and purges only when confirmed", func(*testing.T) {
		v := team.vault("createOrRecover")
		v.existing(v.asReleased("Deny"), deleted).apply().await("Succeeded")
		v.expect(updated)
		v = team.vault("createOrPurge")
		v.existing(v.asReleased("Deny"), deleted).apply().await("PurgeRefused", v1alpha1.AnnotationConfirmPurge)
	})
	step("gives no live vault to an object that has not owned it", func(*testing.T) {
		v := team.vault("default")
		v.Annotations[v1alpha1.AnnotationReconcilePolicy] = "manage"
		v.existing(v.asReleased("Deny")).apply().await("OwnedByAnother")
		v.remove()
		v.expectNoWrites()
	})
}

func TestTheChartPassesOnlyAClusterNameThatSomeoneChose(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]bool{"": false, "default": false, "west": true} { // The release's values had "default".
		rendered, problem, code := testenv.Run(t, nil, testenv.Program(t, "helm"), "template", testenv.Path("deploy", "chart"), "--set=keyvault.clusterName="+name)
		if code != 0 || strings.Contains(rendered, "- --cluster-name="+name) != want {
			t.Errorf("with %q, want the flag to be there: %v. %s", name, want, problem)
		}
	}
}
