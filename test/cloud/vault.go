package main

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
	"k8s.io/utils/ptr"
)

// patience is how long ARM's slowest operation, a purge, may take.
const patience = 20 * time.Minute

const (
	errNotYet    finding = "a wait that did not end"
	errNotOurs   finding = "a vault of that name that this run did not create"
	errUnseen    finding = "a write got no clear reply, so the vault may still appear"
	errProtected finding = "it is deleted, and protected until Azure purges it"
)

type vaultSpec = armkeyvault.VaultCreateOrUpdateParameters

// A vault is the one name that a trial may write to, and every write to Azure is one of its methods.
// It is written only if the name was free, and deleted or purged only if it has this run's tag.
type vault struct {
	t                     *trial
	name, group, location string
	mark                  string // the value of the tag
	mayBeProtected        bool

	client    *armkeyvault.VaultsClient
	writtenTo []string // resource groups
	// unanswered is set from a write that got no clear reply until the deleted vault is seen.
	unanswered bool
}

func newVault(t *trial) *vault {
	return &vault{
		t: t, name: "cbtest-" + strings.ToLower(rand.Text()[:16]), mark: rand.Text(),
		group: t.settings["azure.resourceGroup"], location: strings.ToLower(strings.ReplaceAll(t.settings["azure.location"], " ", "")),
		mayBeProtected: slices.Contains(t.needs, "azure.allowPurgeProtection"),
	}
}

func (v *vault) describe() string {
	var groups []string
	for _, name := range v.t.needs {
		if strings.HasSuffix(strings.ToLower(name), "resourcegroup") {
			groups = append(groups, v.t.settings[name])
		}
	}
	text := fmt.Sprintf("%s in %s (%s)", v.name, strings.Join(groups, " or "), v.location)
	if v.mayBeProtected {
		text += ", which cannot be purged: Azure does that after 7 days"
	}
	return text
}

func (t *trial) vaultsAs(credential azcore.TokenCredential) *armkeyvault.VaultsClient {
	// Registering the provider would change the subscription.
	client, err := armkeyvault.NewVaultsClient(t.settings["azure.subscriptionID"], credential,
		&arm.ClientOptions{ClientOptions: t.azureOptions(), DisableRPRegistration: true})
	t.succeeds(err)
	return client
}

func (v *vault) api() *armkeyvault.VaultsClient {
	if v.client == nil {
		v.client = v.t.vaultsAs(v.t.app())
	}
	return v.client
}

func (v *vault) isOurs(tags map[string]*string) bool { return ptr.Deref(tags[testName], "") == v.mark }

func (v *vault) get(group string) (armkeyvault.Vault, error) {
	reply, err := v.api().Get(v.t.ctx, group, v.name, nil)
	return reply.Vault, err
}

func (v *vault) getDeleted() (armkeyvault.DeletedVaultProperties, error) {
	reply, err := v.api().GetDeleted(v.t.ctx, v.name, v.location, nil)
	return ptr.Deref(reply.Properties, armkeyvault.DeletedVaultProperties{}), err
}

// put writes the vault with edits to plain settings, and returns ARM's first reply.
func (v *vault) put(group string, edits ...func(*vaultSpec)) (first armkeyvault.Vault, err error) {
	if !slices.Contains(v.writtenTo, group) {
		v.expectFree(errorOf(v.get(group)))
		if len(v.writtenTo) == 0 {
			v.expectFree(errorOf(v.getDeleted()))
		}
		v.writtenTo = append(v.writtenTo, group)
	}
	spec := vaultSpec{Location: &v.location, Tags: map[string]*string{testName: &v.mark}, Properties: &armkeyvault.VaultProperties{
		TenantID:       new(v.t.settings["azure.tenantID"]),
		SKU:            &armkeyvault.SKU{Family: new(armkeyvault.SKUFamilyA), Name: new(armkeyvault.SKUNameStandard)},
		AccessPolicies: []*armkeyvault.AccessPolicyEntry{}, EnableRbacAuthorization: new(true), SoftDeleteRetentionInDays: new(int32(7)),
	}}
	for _, edit := range edits {
		edit(&spec)
	}
	var reply *http.Response
	if _, err = v.api().BeginCreateOrUpdate(policy.WithCaptureResponse(v.t.ctx, &reply), group, v.name, spec, nil); err == nil {
		err = runtime.UnmarshalAsJSON(reply, &first)
	} else if isUnclear(err) {
		v.unanswered = true
	}
	return first, err
}

// isUnclear reports whether a write that failed may still take effect.
func isUnclear(err error) bool { return answerOf(err).status == 0 || answerOf(err).status >= 500 }

func (v *vault) expectFree(read error) {
	v.t.expect(read != nil, "%s", errNotOurs)
	v.t.expect(answerOf(read).is("404"), "got %s, want 404", v.t.show(read))
}

// write is a put that must succeed. It returns the vault once it is provisioned.
func (v *vault) write(edits ...func(*vaultSpec)) armkeyvault.Vault {
	v.t.succeeds(errorOf(v.put(v.group, edits...)))
	return v.provisioned()
}

func (v *vault) provisioned() (live armkeyvault.Vault) {
	v.t.succeeds(await(func() (err error) {
		live, err = v.get(v.group)
		if answerOf(err).is("404") || err == nil && *live.Properties.ProvisioningState != armkeyvault.VaultProvisioningStateSucceeded {
			return errNotYet
		}
		return err
	}))
	return live
}

// softDelete deletes the vault if it is live, and waits for its record.
func (v *vault) softDelete(group string) error {
	switch live, err := v.get(group); {
	case answerOf(err).is("404"):
		return nil
	case err != nil:
		return err
	case !v.isOurs(live.Tags):
		return errNotOurs
	}
	if _, err := v.api().Delete(v.t.ctx, group, v.name, nil); err != nil {
		v.unanswered = v.unanswered || isUnclear(err)
		return err
	}
	return await(func() error {
		_, err := v.getDeleted()
		if answerOf(err).is("404") {
			return errNotYet
		}
		return err
	})
}

// purge purges the vault if it is deleted, and waits until its record is gone.
func (v *vault) purge() error {
	switch record, err := v.getDeleted(); {
	case answerOf(err).is("404") && v.unanswered:
		return errUnseen
	case answerOf(err).is("404"):
		return nil
	case err != nil:
		return err
	case !v.isOurs(record.Tags):
		return errNotOurs
	}
	v.unanswered = false
	if _, err := v.api().BeginPurgeDeleted(v.t.ctx, v.name, v.location, nil); err != nil {
		return err
	}
	return await(func() error {
		_, err := v.getDeleted()
		if answerOf(err).is("404") {
			return nil
		}
		return cmp.Or(err, error(errNotYet))
	})
}

// remove undoes whatever the trial did, even a write whose reply was lost.
func (v *vault) remove() error {
	return await(func() error {
		for _, group := range v.writtenTo {
			if err := v.softDelete(group); err != nil {
				return err
			}
		}
		if record, _ := v.getDeleted(); v.isOurs(record.Tags) && ptr.Deref(record.PurgeProtectionEnabled, false) {
			return errProtected
		}
		return v.purge()
	})
}

// await repeats step until it succeeds or fails for good, or patience ends.
func await(step func() error) error {
	deadline := time.Now().Add(patience)
	for pause := 50 * time.Millisecond; ; pause = min(2*pause, 10*time.Second) {
		err := step()
		if err == nil || !isTemporary(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func isTemporary(err error) bool {
	if _, ok := errors.AsType[finding](err); ok {
		return errors.Is(err, errNotYet)
	}
	got := answerOf(err)
	return got.status == 0 || got.status >= 500 || got.is("429", "409 ConflictError")
}
