package keyvault

import (
	"cmp"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

var deletionDate = time.Date(2026, 3, 1, 12, 0, 0, 500, time.UTC)

// A scene is the input of decide. It starts with nothing in Azure.
type scene struct {
	goal
	view
}

type change func(*scene)

func sceneOf(changes ...change) scene {
	s := scene{goal: goal{
		id: vaultID{"sub", "rg", "vault"}, location: "westus", tenantID: "tenant", owner: "c/ns/kv", allowPurge: true,
		properties: v1alpha1.KeyVaultProperties{SKU: v1alpha1.KeyVaultSKU{Name: "standard"}},
	}}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func mode(m v1alpha1.CreateMode) change { return func(s *scene) { s.properties.CreateMode = m } }

var (
	recovers = mode("createOrRecover")
	purges   = mode("createOrPurge")
)

// live and deleted put a vault there that the goal so far would have made.
func live(s *scene) {
	made := s.settings(nil)
	s.live = &armkeyvault.Vault{Location: new("West US"), Tags: made.tags, Properties: &made.properties}
}

func deleted(s *scene) {
	s.deleted = &deletedVault{
		id: vaultID{"SUB", "RG", "Vault"}, location: "westus", tags: s.settings(nil).tags,
		deletedAt: deletionDate, expiresAt: deletionDate.AddDate(0, 0, 90),
	}
}

func taggedFor(owner string) change {
	return func(s *scene) {
		tags := valueOf(s.deleted).tags
		if s.live != nil {
			tags = s.live.Tags
		}
		delete(tags, ownerTag)
		if owner != "" {
			tags[strings.ToUpper(ownerTag)] = &owner
		}
	}
}

func confirming(date string) change { return func(s *scene) { s.confirmPurge = date } }

func held(s *scene)       { s.held = true }
func blind(s *scene)      { s.blind = true }
func conflicted(s *scene) { s.nameTaken = true }
func global(s *scene)     { s.globalCredential = true }
func allowAdopt(s *scene) { s.allowAdopt = true }
func takeOver(s *scene)   { s.takeOver = true }
func deleting(s *scene)   { s.deleting = true }
func drifted(s *scene)    { s.properties.SKU.Name = "premium" }
func shorter(s *scene)    { s.properties.SoftDeleteRetentionInDays = new(int32(7)) }
func otherGroup(s *scene) { s.deleted.id.group = "rg-a" }

// expect checks a step against "action", "Reason" or "Reason: part of the message".
func expect(t *testing.T, s scene, want string) {
	t.Helper()
	next := decide(s.goal, s.view)
	name, text, _ := strings.Cut(want, ": ")
	if got := cmp.Or(string(next.action), next.ready.Reason); got != name || !strings.Contains(next.ready.Message, text) {
		t.Errorf("got %s: %s\nwant %s", got, next.ready.Message, want)
	}
}

type cases map[string]struct {
	scene scene
	want  string
}

func (all cases) run(t *testing.T) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) { expect(t, c.scene, c.want) })
	}
}

func TestEachModeHasItsStep(t *testing.T) {
	for m, want := range map[v1alpha1.CreateMode][2]string{
		"":                {"create", "SoftDeleted"},
		"default":         {"create", "SoftDeleted"},
		"recover":         {"NothingToRecover", "recover"},
		"createOrRecover": {"create", "recover"},
		"createOrPurge":   {"create", "purge"},
		"purgeThenCreate": {"create", "purge"},
	} {
		t.Run(string(m), func(t *testing.T) {
			expect(t, sceneOf(mode(m)), want[0])
			expect(t, sceneOf(mode(m), deleted), want[1])
			expect(t, sceneOf(mode(m), live), "Succeeded")
			expect(t, sceneOf(mode(m), live, drifted), "update")
		})
	}
}

func TestAPurgeNeedsEveryGuard(t *testing.T) {
	cases{
		"no label":              {sceneOf(purges, deleted, func(s *scene) { s.allowPurge = false }), "PurgeRefused: Guard 1"},
		"another group":         {sceneOf(purges, deleted, otherGroup), `PurgeRefused: Guard 2: it was in resource group "rg-a" (westus), not in resource group "rg"`},
		"another subscription":  {sceneOf(purges, deleted, func(s *scene) { s.deleted.id.subscription = "x" }), "PurgeRefused: Guard 2"},
		"another location":      {sceneOf(purges, deleted, func(s *scene) { s.deleted.location = "eastus" }), "PurgeRefused: Guard 2"},
		"a record with no ID":   {sceneOf(purges, deleted, func(s *scene) { s.deleted.id = vaultID{} }), "PurgeRefused: Guard 2"},
		"not read":              {sceneOf(purges, blind, conflicted), "PurgeRefused: Guard 2"},
		"another's":             {sceneOf(purges, deleted, taggedFor("x"), confirming("2026-03-01T12:00:00Z")), "PurgeRefused: Guard 3"},
		"taken over":            {sceneOf(purges, deleted, taggedFor("x"), allowAdopt, takeOver), "purge"},
		"untagged, global":      {sceneOf(purges, deleted, taggedFor(""), global), "PurgeRefused: Guard 3"},
		"not disposable":        {sceneOf(deleted, purges), "PurgeRefused: confirm-purge=2026-03-01T12:00:00Z"},
		"confirmed":             {sceneOf(deleted, purges, confirming("2026-03-01T12:00:00Z\n")), "purge"},
		"confirmed for another": {sceneOf(deleted, purges, confirming("2026-03-01T12:00:01Z")), "PurgeRefused: Guard 3"},
		"confirmed with true":   {sceneOf(deleted, purges, confirming("true"), func(s *scene) { s.deleted.deletedAt = time.Time{} }), "PurgeRefused: Guard 3"},
		"protected":             {sceneOf(purges, deleted, func(s *scene) { s.deleted.protected = true }), "PurgeRefused: scheduledPurgeDate, 2026-05-30T12:00:00Z"},
		"held":                  {sceneOf(purges, deleted, held), "recover"},
		"under way":             {sceneOf(purges, deleted, func(s *scene) { s.deleted.purging = true }), "Purging"},
		"skipped":               {sceneOf(purges, deleted, func(s *scene) { s.observeOnly = true }), "AzureResourceNotFound"},
		"being deleted":         {sceneOf(purges, deleted, deleting), "Succeeded"},
	}.run(t)
}

func TestOnlyOursAndAdoptableVaultsAreTouched(t *testing.T) {
	cases{
		"untagged":                    {sceneOf(live, taggedFor("")), "update"},
		"untagged, global":            {sceneOf(live, taggedFor(""), global), "AdoptionRefused"},
		"a forged resource-id":        {sceneOf(live, taggedFor(""), global, held), "AdoptionRefused"},
		"untagged, global, allowed":   {sceneOf(live, taggedFor(""), global, allowAdopt), "update"},
		"another's":                   {sceneOf(live, taggedFor("c/x/y"), allowAdopt), `OwnedByAnother: "c/x/y"`},
		"take-over":                   {sceneOf(live, taggedFor("c/x/y"), allowAdopt, takeOver), "update"},
		"take-over with no label":     {sceneOf(live, taggedFor("c/x/y"), takeOver), "OwnedByAnother"},
		"taking it back":              {sceneOf(live, taggedFor("c/x/y"), allowAdopt, takeOver, held), "OwnedByAnother"},
		"recovering another's":        {sceneOf(recovers, deleted, taggedFor("c/x/y"), held), "OwnedByAnother"},
		"recovering, global":          {sceneOf(recovers, deleted, taggedFor(""), global), "AdoptionRefused"},
		"recovering elsewhere":        {sceneOf(recovers, deleted, otherGroup), `DeletedElsewhere: "rg-a"`},
		"deleting ours":               {sceneOf(purges, live, deleting), "delete"},
		"deleting another's":          {sceneOf(live, taggedFor("c/x/y"), deleting, held), "Succeeded"},
		"deleting an untagged one":    {sceneOf(live, taggedFor(""), deleting), "Succeeded"},
		"a disposable tag that stays": {sceneOf(purges, live, recovers, deleting, func(s *scene) { s.updated = true }), "SettingsRejected: not deleted"},
		"a stale disposable tag":      {sceneOf(purges, live, recovers, deleting), "update"},
	}.run(t)
}

func TestAnIdentityThatCannotReadDeletedVaultsRecoversOnlyWhatItHeld(t *testing.T) {
	refused := func(s *scene) { s.recoveryRefused = true }
	cases{
		"the name is free":      {sceneOf(recovers, blind), "create"},
		"never held":            {sceneOf(recovers, blind, conflicted), "DeletedVaultsUnreadable"},
		"never held, recover":   {sceneOf(mode("recover"), blind), "DeletedVaultsUnreadable"},
		"held":                  {sceneOf(recovers, blind, conflicted, held), "recover"},
		"held, createOrPurge":   {sceneOf(purges, blind, conflicted, held), "recover"},
		"held, global":          {sceneOf(recovers, blind, conflicted, held, global), "DeletedVaultsUnreadable"},
		"held, global, allowed": {sceneOf(recovers, blind, conflicted, held, global, allowAdopt), "recover"},
		"held, default":         {sceneOf(blind, conflicted, held), "DeletedVaultsUnreadable"},
		"held, taken elsewhere": {sceneOf(recovers, blind, conflicted, held, refused), "NameUnavailable"},
		"held, purged since":    {sceneOf(mode("recover"), blind, held, refused), "NothingToRecover"},
	}.run(t)
}

func TestWhatAzureCannotChangeIsReportedByField(t *testing.T) {
	protection := func(on bool) change { return func(s *scene) { s.properties.EnablePurgeProtection = &on } }
	cases{
		"retention":             {sceneOf(live, shorter), "ImmutableField: softDeleteRetentionInDays is 7"},
		"the rest comes first":  {sceneOf(live, shorter, drifted), "update"},
		"no adoption meanwhile": {sceneOf(live, shorter, taggedFor("")), "ImmutableField"},
		"protection off":        {sceneOf(protection(true), live, protection(false)), "ImmutableField: enablePurgeProtection"},
		"protection on":         {sceneOf(live, protection(true)), "update"},
		"location":              {sceneOf(live, func(s *scene) { s.goal.location = "eastus" }), "ImmutableField: spec.location"},
		"an update undone":      {sceneOf(live, drifted, func(s *scene) { s.updated = true }), "SettingsRejected: spec.properties.sku"},
	}.run(t)
}

func TestAzuresOwnSpellingIsNotDrift(t *testing.T) {
	const spec = `{"sku":{"name":"standard"},"publicNetworkAccess":"enabled",
		"accessPolicies":[{"objectId":"a","permissions":{"secrets":["list","get"]}},{"objectId":"b","permissions":{}}],
		"networkAcls":{"defaultAction":"Deny","ipRules":[{"value":"192.0.2.1"}],"virtualNetworkRules":[{"reference":{"armId":"/Subnet"}}]}}`
	const shown = `{"location":"westus","tags":{"CredBroker.dev-Owner":"c/ns/kv"},"properties":{
		"tenantId":"TENANT","sku":{"name":"Standard"},"publicNetworkAccess":"Enabled","enablePurgeProtection":true,
		"accessPolicies":[{"tenantId":"tenant","objectId":"B"},{"tenantId":"tenant","objectId":"a","permissions":{"keys":[],"secrets":["Get","List"]}}],
		"networkAcls":{"bypass":"AzureServices","defaultAction":"Deny","ipRules":[{"value":"192.0.2.1/32"}],"virtualNetworkRules":[{"id":"/subnet"}]}}}`
	for _, c := range []struct{ old, new, want string }{
		{"", "", "Succeeded"},
		{"1/32", "1/31", "update"},
		{`"keys":[],"secrets":["Get","List"]`, `"keys":["Get","List"]`, "update"},
		{`"Deny"`, `"Allow"`, "update"},
		{`"Enabled"`, `"Disabled"`, "update"},
		{`"tags":{`, `"tags":{"stray":"",`, "update"},
		{`"tags":{`, `"tags":{"by-policy":"x",`, "Succeeded"},
	} {
		s := sceneOf()
		s.imposedTags = []string{"by-policy"}
		if err := cmp.Or(json.Unmarshal([]byte(spec), &s.properties), json.Unmarshal([]byte(strings.Replace(shown, c.old, c.new, 1)), &s.live)); err != nil {
			t.Fatal(err)
		}
		expect(t, s, c.want)
	}
}

func TestAnOmissionNeverOpensALiveVault(t *testing.T) {
	s := sceneOf(live, drifted)
	closed := s.live.Properties
	closed.NetworkACLs, closed.PublicNetworkAccess = firewall(&v1alpha1.KeyVaultNetworkACLs{DefaultAction: "Deny"}), new("Disabled")
	closed.EnablePurgeProtection, closed.TenantID = new(true), new("its own")
	if got := decide(s.goal, s.view).settings.differences(settingsOf(s.live), nil); len(got) != 1 || got[0] != "spec.properties.sku" {
		t.Errorf("the update changes %v", got)
	}
}

func TestLongOwnersFitATagAndStayApart(t *testing.T) {
	long := strings.Repeat("n", 252)
	if a, b := ownerOf("c", "ns", long+"a"), ownerOf("c", "ns", long+"b"); a == b || len(a) > 256 {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestTheSpecCannotSetTheReconcilersTags(t *testing.T) {
	s := sceneOf()
	s.tags = map[string]string{ownerTag: "c/x/y", " " + ownerTag: "c/x/y", strings.ToUpper(disposableTag): "true"}
	if tags := decide(s.goal, s.view).settings.tags; len(tags) != 1 || tag(tags, ownerTag) != s.owner {
		t.Errorf("the vault gets %d tags, and the owner %q", len(tags), tag(tags, ownerTag))
	}
}

func TestAVaultThatStaysDisposableIsNotReady(t *testing.T) {
	s := sceneOf(purges, live, recovers)
	s.updated, s.imposedTags = true, []string{disposableTag}
	expect(t, s, "SettingsRejected: spec.tags")
}
