package cloudsim_test

import (
	"cmp"
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// vaults calls ARM as an app, about the vault "vault".
type vaults struct {
	*armkeyvault.VaultsClient
	ctx context.Context
}

func vaultsAs(t *testing.T, cloud *cloudsim.Cloud, app cloudsim.App) vaults {
	app.TenantID, app.Secrets = tenant, []string{"right"}
	cloud.Entra.SetApp(app)
	options := azureOptions(cloud.Client())
	credential := secretCredential(options, tenant, app.ClientID, "right")
	return vaults{testenv.Must(armkeyvault.NewVaultsClient("sub", credential, &arm.ClientOptions{ClientOptions: options})), t.Context()}
}

func cloudWithGroups(t *testing.T) (*cloudsim.Cloud, vaults) {
	cloud := cloudsim.New()
	cloud.ARM.AddGroup("sub", "a")
	cloud.ARM.AddGroup("sub", "b")
	return cloud, vaultsAs(t, cloud, cloudsim.App{ClientID: clientID, Subscriptions: []string{"sub"}})
}

type properties = armkeyvault.VaultProperties

var recovery = properties{CreateMode: new(armkeyvault.CreateModeRecover)}

func (v vaults) put(group string, p properties) error {
	p.TenantID, p.AccessPolicies = cmp.Or(p.TenantID, new(tenant)), []*armkeyvault.AccessPolicyEntry{}
	p.SKU = &armkeyvault.SKU{Family: new(armkeyvault.SKUFamilyA), Name: new(armkeyvault.SKUNameStandard)}
	_, err := v.BeginCreateOrUpdate(v.ctx, group, "vault", armkeyvault.VaultCreateOrUpdateParameters{Location: new("West US"), Properties: &p}, nil)
	return err
}

func (v vaults) get() (*properties, error) {
	reply, err := v.Get(v.ctx, "A", "VAULT", nil)
	return reply.Properties, err
}

func second[T any](_ T, err error) error { return err }

func TestAVaultIsSlowToCreateAndPurgeButNotToRecover(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		cloud, v := cloudWithGroups(t)
		cloud.ARM.SetTiming(cloudsim.Timing{Provision: 10 * time.Second, Purge: 2 * time.Minute})
		wantError(t, v.put("a", recovery), "SoftDeletedVaultDoesNotExist")
		wantError(t, v.put("nowhere", properties{}), "ResourceGroupNotFound")
		wantError(t, v.put("a", properties{EnabledForDeployment: new(true)}), "")
		if p := testenv.Must(v.get()); *p.ProvisioningState != "RegisteringDns" || !*p.EnableRbacAuthorization {
			t.Errorf("a new vault is %s, with RBAC %v", *p.ProvisioningState, *p.EnableRbacAuthorization)
		}
		wantError(t, v.put("a", properties{}), "ConflictError")
		wantError(t, v.put("b", properties{}), "VaultAlreadyExists")

		testenv.Must(v.Delete(t.Context(), "a", "vault", nil))
		wantError(t, second(v.get()), "ResourceNotFound")
		wantError(t, v.put("a", properties{}), "ConflictError")
		wantError(t, v.put("b", recovery), "SoftDeletedVaultDoesNotExist")
		wantError(t, v.put("a", recovery), "")
		if p := testenv.Must(v.get()); *p.ProvisioningState != "Succeeded" || !*p.EnabledForDeployment || p.CreateMode != nil {
			t.Errorf("the recovered vault is %s", testenv.Must(p.MarshalJSON()))
		}

		cloud.ARM.SoftDelete("vault")
		wantError(t, second(v.GetDeleted(t.Context(), "vault", "eastus", nil)), "DeletedVaultNotFound")
		purge := testenv.Must(v.BeginPurgeDeleted(t.Context(), "vault", "westus", nil))
		wantError(t, second(v.GetDeleted(t.Context(), "vault", "westus", nil)), "")
		wantError(t, v.put("a", properties{}), "ConflictError")
		testenv.Must(purge.PollUntilDone(t.Context(), nil))
		wantError(t, v.put("b", properties{}), "")
	})
}

func TestProtectionAndRetentionCannotBeUndone(t *testing.T) {
	_, v := cloudWithGroups(t)
	wantError(t, v.put("a", properties{EnablePurgeProtection: new(false)}), "BadRequest")
	wantError(t, v.put("a", properties{EnablePurgeProtection: new(true)}), "")
	wantError(t, v.put("a", properties{}), "BadRequest")
	wantError(t, v.put("a", properties{EnablePurgeProtection: new(true), SoftDeleteRetentionInDays: new(int32(30))}), "")
	wantError(t, v.put("a", properties{EnablePurgeProtection: new(true), SoftDeleteRetentionInDays: new(int32(7))}), "BadRequest")
	testenv.Must(v.Delete(t.Context(), "a", "vault", nil))
	wantError(t, second(v.BeginPurgeDeleted(t.Context(), "vault", "westus", nil)), "MethodNotAllowed")
}

func TestALockOnTheGroupStopsWritesOrDeletes(t *testing.T) {
	cloud, v := cloudWithGroups(t)
	cloud.ARM.LockGroup("sub", "a", cloudsim.ReadOnly)
	wantError(t, v.put("a", properties{}), "ScopeLocked")
	cloud.ARM.LockGroup("sub", "a", cloudsim.CanNotDelete)
	wantError(t, v.put("a", properties{}), "")
	wantError(t, second(v.Delete(t.Context(), "a", "vault", nil)), "ScopeLocked")
}

func TestARMGivesAnAppOnlyItsOwnRights(t *testing.T) {
	cloud, _ := cloudWithGroups(t)
	stranger := vaultsAs(t, cloud, cloudsim.App{ClientID: "stranger", Subscriptions: []string{"other"}})
	wantError(t, stranger.put("a", properties{}), "AuthorizationFailed")

	scoped := vaultsAs(t, cloud, cloudsim.App{ClientID: "scoped", ResourceGroups: []string{"sub/a"}})
	wantError(t, scoped.put("b", properties{}), "AuthorizationFailed")
	wantError(t, scoped.put("a", properties{}), "")
	cloud.ARM.SoftDelete("vault")
	wantError(t, second(scoped.GetDeleted(t.Context(), "vault", "westus", nil)), "AuthorizationFailed")
	if page := testenv.Must(scoped.NewListDeletedPager(nil).NextPage(t.Context())); len(page.Value) != 0 {
		t.Errorf("it can list %d deleted vaults", len(page.Value))
	}
	wantError(t, scoped.put("a", recovery), "")

	fromElsewhere := secretCredential(azureOptions(cloudWithApp().Client()), tenant, clientID, "right")
	forged := vaults{testenv.Must(armkeyvault.NewVaultsClient("sub", fromElsewhere, &arm.ClientOptions{ClientOptions: azureOptions(cloud.Client())})), t.Context()}
	wantError(t, second(forged.get()), "InvalidAuthenticationToken")
}

func TestARMRefusesAnotherCloudsToken(t *testing.T) {
	cloud, _ := cloudWithGroups(t)
	options := azureOptions(cloud.Client())
	credential := secretCredential(options, tenant, clientID, "right")
	options.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{
		azcloud.ResourceManager: {Endpoint: "https://management.usgovcloudapi.net", Audience: "https://management.core.windows.net/"},
	}
	v := vaults{testenv.Must(armkeyvault.NewVaultsClient("sub", credential, &arm.ClientOptions{ClientOptions: options})), t.Context()}
	wantError(t, second(v.get()), "InvalidAuthenticationTokenAudience")
}

func TestARMThrottlesAfterItsBurst(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, v := cloudWithGroups(t)
		for range cloudsim.WriteBurst {
			wantError(t, v.put("a", properties{}), "")
		}
		wantError(t, v.put("a", properties{}), "TooManyRequests")
		wantError(t, second(v.get()), "")
		time.Sleep(time.Second / cloudsim.WritesPerSecond)
		wantError(t, v.put("a", properties{}), "")
	})
}

func TestAnAppliedFaultLosesOnlyTheReply(t *testing.T) {
	cloud, v := cloudWithGroups(t)
	cloud.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Identity: "vault", Applied: true, Status: http.StatusGatewayTimeout})
	wantError(t, v.put("a", properties{}), "GatewayTimeout")
	wantError(t, second(v.get()), "")
}
