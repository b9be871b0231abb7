package keyvault

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
	"k8s.io/utils/ptr"

	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/throttle"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

const callTimeout = 30 * time.Second

var errIncomplete = errors.New("the reply lacks the vault's properties")

// azure makes ARM's calls about one vault. Its errors are *azureError.
type azure struct {
	vaults   *armkeyvault.VaultsClient
	linked   *armkeyvault.VaultsClient // also sends tokens for the credential's additional tenants; nil if it has none
	budget   throttle.Budget
	id       vault.ID
	location string
}

func newAzure(credential *kit.Azure, httpClient *http.Client, budget throttle.Budget, id vault.ID, location string) (azure, error) {
	options := credential.Options.Clone()
	// The SDK's retries would hold a worker, and repeat a write without reading first.
	options.Retry = policy.RetryOptions{MaxRetries: -1, TryTimeout: callTimeout}
	options.DisableRPRegistration = true // It blocks for up to 5 minutes.
	options.PerCallPolicies = []policy.Policy{budget, requireJSON{}}
	options.Transport = httpClient

	az := azure{budget: budget, id: id, location: location}
	var err, linkedErr error
	if len(options.AuxiliaryTenants) > 0 {
		az.linked, linkedErr = armkeyvault.NewVaultsClient(id.Subscription, credential.Credential, options)
	}
	options.AuxiliaryTenants = nil
	az.vaults, err = armkeyvault.NewVaultsClient(id.Subscription, credential.Credential, options)
	if err := cmp.Or(err, linkedErr); err != nil {
		return azure{}, newAzureError("call ARM", err)
	}
	return az, nil
}

// newHTTPClient follows the environment's proxy, and notices a dead connection as the SDK's own client does.
func newHTTPClient() *http.Client {
	transport := cloudhttp.NewTransport()
	transport.MaxIdleConnsPerHost = workersPerNamespace
	transport.HTTP2 = &http.HTTP2Config{SendPingTimeout: 10 * time.Second, PingTimeout: 5 * time.Second}
	return &http.Client{Transport: transport}
}

// live returns the vault, or nil if it is certainly not there.
func (az azure) live(ctx context.Context) (live *armkeyvault.Vault, noGroup bool, err error) {
	reply, err := az.vaults.Get(ctx, az.id.Group, az.id.Name, nil)
	if err == nil && reply.Properties != nil {
		return &reply.Vault, false, nil
	}
	switch failure := newAzureError("read the vault", err); {
	case failure.is(http.StatusNotFound, "ResourceGroupNotFound"):
		return nil, true, nil
	case failure.is(http.StatusNotFound, "ResourceNotFound", "NotFound"):
		return nil, false, nil
	default:
		return nil, false, failure
	}
}

// deleted returns the deleted vault of this name and location, or nil if there is
// none or the identity may not read it.
func (az azure) deleted(ctx context.Context) (deleted *vault.Deleted, forbidden bool, err error) {
	reply, err := az.vaults.GetDeleted(ctx, az.id.Name, az.location, nil)
	if err == nil && reply.Properties != nil {
		return vault.NewDeleted(reply.Properties), false, nil
	}
	switch failure := newAzureError("read the deleted vault", err); {
	case failure.status == http.StatusForbidden:
		return nil, true, nil
	case failure.is(http.StatusNotFound, "DeletedVaultNotFound", "ResourceNotFound", "NotFound"):
		return nil, false, nil
	default:
		return nil, false, failure
	}
}

// deletedAnywhere looks for a deleted vault of this name in the subscription's other locations.
func (az azure) deletedAnywhere(ctx context.Context) (*vault.Deleted, error) {
	for pages := az.vaults.NewListDeletedPager(nil); pages.More(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			if failure := newAzureError("list the deleted vaults", err); failure.status != http.StatusForbidden {
				return nil, failure
			}
			break
		}
		for _, item := range page.Value {
			// One in this location was not there a moment ago, and a list can lag.
			if d := vault.NewDeleted(ptr.Deref(item, armkeyvault.DeletedVault{}).Properties); strings.EqualFold(d.ID.Name, az.id.Name) && d.Location != az.location {
				return d, nil
			}
		}
	}
	return nil, nil
}

// write starts a step's action, and does not wait for it to finish. After a PUT it returns the vault.
func (az azure) write(ctx context.Context, next vault.Step) (live *armkeyvault.Vault, err error) {
	switch next.Action {
	case vault.Purge:
		_, err = az.vaults.BeginPurgeDeleted(ctx, az.id.Name, az.location, nil)
	case vault.Delete:
		_, err = az.vaults.Delete(ctx, az.id.Group, az.id.Name, nil)
	case vault.Recover:
		next.Settings.Properties.CreateMode = new(armkeyvault.CreateModeRecover)
		fallthrough
	default:
		live, err = az.put(ctx, next.Settings)
	}
	if err != nil {
		return nil, newAzureError(string(next.Action)+" the vault", err)
	}
	return live, nil
}

func (az azure) put(ctx context.Context, s vault.Settings) (*armkeyvault.Vault, error) {
	// The SDK's poller shows no vault until it is provisioned, so read the first reply.
	var reply *http.Response
	body := armkeyvault.VaultCreateOrUpdateParameters{Location: &s.Location, Tags: s.Tags, Properties: &s.Properties}
	ctx = policy.WithCaptureResponse(ctx, &reply)
	_, err := az.vaults.BeginCreateOrUpdate(ctx, az.id.Group, az.id.Name, body, nil)
	// Only a rule for another tenant's subnet needs those tokens, and only ARM knows a subnet's tenant.
	if refusal, ok := errors.AsType[*azcore.ResponseError](err); ok && refusal.ErrorCode == "LinkedAuthorizationFailed" && az.linked != nil {
		_, err = az.linked.BeginCreateOrUpdate(ctx, az.id.Group, az.id.Name, body, nil)
	}
	if err != nil {
		return nil, err
	}
	var live armkeyvault.Vault
	if err := runtime.UnmarshalAsJSON(reply, &live); err != nil {
		return nil, err
	}
	if live.Properties == nil {
		return nil, errIncomplete
	}
	return &live, nil
}
