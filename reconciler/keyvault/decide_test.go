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

// An input is the arguments of decide. It starts with nothing in Azure.
type input struct {
	goal
	view
}

type change func(*input)

func inputWith(changes ...change) input {
	s := input{goal: goal{
		id: vaultID{"sub", "rg", "vault"}, location: "westus", tenantID: "tenant", owner: "c/ns/kv", allowPurge: true,
		properties: v1alpha1.KeyVaultProperties{SKU: v1alpha1.KeyVaultSKU{Name: "standard"}},
	}}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func mode(m v1alpha1.CreateMode) change { return func(s *input) { s.properties.CreateMode = m } }

var (
	recovers = mode("createOrRecover")
	purges   = mode("createOrPurge")
)

// live and deleted put a vault there that the goal so far would have made.
func live(s *input) {
	made := s.settings(nil)
	s.live = &armkeyvault.Vault{Location: new("West US"), Tags: made.tags, Properties: &made.properties}
}

func deleted(s *input) {
	s.deleted = &deletedVault{
		id: vaultID{"SUB", "RG", "Vault"}, location: "westus", tags: s.settings(nil).tags,
		deletedAt: deletionDate, expiresAt: deletionDate.AddDate(0, 0, 90),
	}
}

func taggedFor(owner string) change {
	return func(s *input) {
		tags := valueOf(s.deleted).tags
		if s.live != nil {
			tags = s.live.Tags
		}
		delete(tags, ownerTag)
		delete(tags, creatorTag)
		if owner != "" {
			tags[strings.ToUpper(ownerTag)], tags[creatorTag] = &owner, &owner
		}
	}
}

// unproven takes the proof of creation off the vault.
func unproven(s *input) {
	delete(valueOf(s.live).Tags, creatorTag)
	delete(valueOf(s.deleted).tags, creatorTag)
}

func confirming(date string) change { return func(s *input) { s.confirmPurge = date } }

func everOwned(s *input)  { s.everOwned = true }
func unreadable(s *input) { s.cannotReadDeleted = true }
func conflicted(s *input) { s.nameTaken = true }
func global(s *input)     { s.sharedCredential = true }
func allowAdopt(s *input) { s.allowAdopt = true }
func adopt(s *input)      { s.adopt = true }
func manage(s *input)     { s.deleteAdopted = true }
func takeOver(s *input)   { s.takeOver = true }
func deleting(s *input)   { s.deleting = true }
func drifted(s *input)    { s.properties.SKU.Name = "premium" }
func shorter(s *input)    { s.properties.SoftDeleteRetentionInDays = new(int32(7)) }
func longer(s *input)     { s.properties.SoftDeleteRetentionInDays = new(int32(90)) }
func otherGroup(s *input) { s.deleted.id.group = "rg-a" }

// expect checks a step against "action", "Reason" or "Reason: part of the message".
func expect(t *testing.T, s input, want string) {
	t.Helper()
	next := decide(s.goal, s.view)
	name, text, _ := strings.Cut(want, ": ")
	if got := cmp.Or(string(next.action), next.ready.Reason); got != name || !strings.Contains(next.ready.Message, text) {
		t.Errorf("got %s: %s\nwant %s", got, next.ready.Message, want)
	}
}

type cases map[string]struct {
	input input
	want  string
}

func (all cases) run(t *testing.T) {
	for name, c := range all {
		t.Run(name, func(t *testing.T) { expect(t, c.input, c.want) })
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
			expect(t, inputWith(mode(m)), want[0])
			expect(t, inputWith(mode(m), deleted), want[1])
			expect(t, inputWith(mode(m), live), "Succeeded")
			expect(t, inputWith(mode(m), live, drifted), "update")
		})
	}
}

func TestAPurgeNeedsEveryGuard(t *testing.T) {
	cases{
		"no label":              {inputWith(purges, deleted, func(s *input) { s.allowPurge = false }), "PurgeRefused: Guard 1"},
		"another group":         {inputWith(purges, deleted, otherGroup), `PurgeRefused: Guard 2: it was in resource group "rg-a" (westus), not in resource group "rg"`},
		"another subscription":  {inputWith(purges, deleted, func(s *input) { s.deleted.id.subscription = "x" }), "PurgeRefused: Guard 2"},
		"another location":      {inputWith(purges, deleted, func(s *input) { s.deleted.location = "eastus" }), "PurgeRefused: Guard 2"},
		"a record with no ID":   {inputWith(purges, deleted, func(s *input) { s.deleted.id = vaultID{} }), "PurgeRefused: Guard 2"},
		"not read":              {inputWith(purges, unreadable, conflicted), "PurgeRefused: Guard 2"},
		"another's":             {inputWith(purges, deleted, taggedFor("x"), confirming("2026-03-01T12:00:00Z")), "PurgeRefused: Guard 3"},
		"taken over":            {inputWith(purges, deleted, taggedFor("x"), allowAdopt, takeOver), "purge"},
		"untagged, global":      {inputWith(purges, deleted, taggedFor(""), global), "PurgeRefused: Guard 3"},
		"an unnamed cluster's":  {inputWith(purges, deleted, taggedFor("x"), func(s *input) { s.formerOwner = "x" }), "PurgeRefused: confirm-purge"},
		"no proof":              {inputWith(purges, deleted, unproven), "PurgeRefused: confirm-purge"},
		"untagged, adopted":     {inputWith(purges, deleted, taggedFor(""), adopt), "PurgeRefused: confirm-purge"},
		"not disposable":        {inputWith(deleted, purges), "PurgeRefused: confirm-purge=2026-03-01T12:00:00Z"},
		"confirmed":             {inputWith(deleted, purges, confirming("2026-03-01T12:00:00Z\n")), "purge"},
		"confirmed for another": {inputWith(deleted, purges, confirming("2026-03-01T12:00:01Z")), "PurgeRefused: Guard 3"},
		"confirmed with true":   {inputWith(deleted, purges, confirming("true"), func(s *input) { s.deleted.deletedAt = time.Time{} }), "PurgeRefused: Guard 3"},
		"protected":             {inputWith(purges, deleted, func(s *input) { s.deleted.protected = true }), "PurgeRefused: scheduledPurgeDate, 2026-05-30T12:00:00Z"},
		"owned":                 {inputWith(purges, deleted, everOwned), "recover"},
		"under way":             {inputWith(purges, deleted, func(s *input) { s.deleted.purging = true }), "Purging"},
		"skipped":               {inputWith(purges, deleted, func(s *input) { s.observeOnly = true }), "AzureResourceNotFound"},
		"being deleted":         {inputWith(purges, deleted, deleting), "Succeeded"},
	}.run(t)
}

func TestOnlyOursAndAdoptableVaultsAreTouched(t *testing.T) {
	cases{
		"untagged":                    {inputWith(live, taggedFor(""), allowAdopt, takeOver, everOwned), "AdoptionRefused"},
		"untagged, adopted":           {inputWith(live, taggedFor(""), adopt), "update"},
		"another's, adopted":          {inputWith(live, taggedFor("c/x/y"), adopt, allowAdopt), "OwnedByAnother"},
		"deleting with no proof":      {inputWith(live, unproven, deleting), "Succeeded: left in Azure"},
		"deleting under manage":       {inputWith(live, unproven, deleting, manage), "delete"},
		"untagged, global":            {inputWith(live, taggedFor(""), global, adopt), "AdoptionRefused: allow-adopt"},
		"a forged resource-id":        {inputWith(live, taggedFor(""), global, adopt, everOwned), "AdoptionRefused"},
		"untagged, global, allowed":   {inputWith(live, taggedFor(""), global, adopt, allowAdopt), "update"},
		"another's":                   {inputWith(live, taggedFor("c/x/y"), allowAdopt), `OwnedByAnother: "c/x/y"`},
		"take-over":                   {inputWith(live, taggedFor("c/x/y"), allowAdopt, takeOver), "update"},
		"take-over with no label":     {inputWith(live, taggedFor("c/x/y"), takeOver), "OwnedByAnother"},
		"taking it back":              {inputWith(live, taggedFor("c/x/y"), allowAdopt, takeOver, everOwned), "OwnedByAnother"},
		"recovering another's":        {inputWith(recovers, deleted, taggedFor("c/x/y"), everOwned), "OwnedByAnother"},
		"recovering, global":          {inputWith(recovers, deleted, taggedFor(""), global), "AdoptionRefused"},
		"recovering elsewhere":        {inputWith(recovers, deleted, otherGroup), `DeletedElsewhere: "rg-a"`},
		"deleting ours":               {inputWith(purges, live, deleting), "delete"},
		"deleting another's":          {inputWith(live, taggedFor("c/x/y"), deleting, everOwned), "Succeeded"},
		"deleting an untagged one":    {inputWith(live, taggedFor(""), deleting), "Succeeded"},
		"a disposable tag that stays": {inputWith(purges, live, recovers, deleting, func(s *input) { s.updated = true }), "SettingsRejected: not deleted"},
		"a stale disposable tag":      {inputWith(purges, live, recovers, deleting), "update"},
	}.run(t)
}

func TestAnIdentityThatCannotReadDeletedVaultsRecoversOnlyWhatItOwned(t *testing.T) {
	refused := func(s *input) { s.recoveryRefused = true }
	cases{
		"the name is free":       {inputWith(recovers, unreadable), "create"},
		"never owned":            {inputWith(recovers, unreadable, conflicted), "DeletedVaultsUnreadable"},
		"never owned, recover":   {inputWith(mode("recover"), unreadable), "DeletedVaultsUnreadable"},
		"owned":                  {inputWith(recovers, unreadable, conflicted, everOwned), "recover"},
		"owned, createOrPurge":   {inputWith(purges, unreadable, conflicted, everOwned), "recover"},
		"owned, global":          {inputWith(recovers, unreadable, conflicted, everOwned, global), "DeletedVaultsUnreadable"},
		"owned, global, allowed": {inputWith(recovers, unreadable, conflicted, everOwned, global, allowAdopt), "recover"},
		"owned, default":         {inputWith(unreadable, conflicted, everOwned), "DeletedVaultsUnreadable"},
		"owned, taken elsewhere": {inputWith(recovers, unreadable, conflicted, everOwned, refused), "NameUnavailable"},
		"owned, purged since":    {inputWith(mode("recover"), unreadable, everOwned, refused), "NothingToRecover"},
	}.run(t)
}

func TestWhatAzureCannotChangeIsReportedByField(t *testing.T) {
	protection := func(on bool) change { return func(s *input) { s.properties.EnablePurgeProtection = &on } }
	cases{
		"retention":             {inputWith(longer, live, shorter), "ImmutableField: softDeleteRetentionInDays is 7"},
		"the rest comes first":  {inputWith(longer, live, shorter, drifted), "update"},
		"no adoption meanwhile": {inputWith(longer, live, shorter, taggedFor(""), adopt), "ImmutableField"},
		"retention, set once":   {inputWith(live, shorter), "update"},
		"protection off":        {inputWith(protection(true), live, protection(false)), "ImmutableField: enablePurgeProtection"},
		"protection on":         {inputWith(live, protection(true)), "update"},
		"location":              {inputWith(live, func(s *input) { s.goal.location = "eastus" }), "ImmutableField: spec.location"},
		"an update undone":      {inputWith(live, drifted, func(s *input) { s.updated = true }), "SettingsRejected: spec.properties.sku"},
	}.run(t)
}

func TestAzuresOwnSpellingIsNotDrift(t *testing.T) {
	const spec = `{"sku":{"name":"standard"},"publicNetworkAccess":"enabled",
		"accessPolicies":[{"objectId":"a","permissions":{"secrets":["list","get"]}},{"objectId":"b","permissions":{}}],
		"networkAcls":{"defaultAction":"Deny","ipRules":[{"value":"192.0.2.1"}],"virtualNetworkRules":[{"reference":{"armId":"/Subnet"}}]}}`
	const shown = `{"location":"westus","tags":{"CredBroker.dev-Owner":"c/ns/kv","CredBroker.dev-Creator":"c/ns/kv"},"properties":{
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
		s := inputWith()
		s.policyTags = []string{"by-policy"}
		if err := cmp.Or(json.Unmarshal([]byte(spec), &s.properties), json.Unmarshal([]byte(strings.Replace(shown, c.old, c.new, 1)), &s.live)); err != nil {
			t.Fatal(err)
		}
		expect(t, s, c.want)
	}
}

func TestAnOmissionNeverOpensALiveVault(t *testing.T) {
	s := inputWith(live, drifted)
	closed := s.live.Properties
	closed.NetworkACLs, closed.PublicNetworkAccess = firewall(&v1alpha1.KeyVaultNetworkACLs{DefaultAction: "Deny"}, nil), new("Disabled")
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
	s := inputWith()
	s.tags = map[string]string{ownerTag: "c/x/y", " " + creatorTag: "c/x/y", strings.ToUpper(disposableTag): "true"}
	if tags := decide(s.goal, s.view).settings.tags; len(tags) != 2 || tag(tags, ownerTag) != s.owner {
		t.Errorf("the vault gets %d tags, and the owner %q", len(tags), tag(tags, ownerTag))
	}
}

func TestAVaultThatStaysDisposableIsNotReady(t *testing.T) {
	s := inputWith(purges, live, recovers)
	s.updated, s.policyTags = true, []string{disposableTag}
	expect(t, s, "SettingsRejected: spec.tags")
}

func TestARecoveryClaimsNothing(t *testing.T) {
	untagged, unread := inputWith(recovers, deleted, taggedFor("")), inputWith(recovers, unreadable, conflicted, everOwned)
	if next := decide(untagged.goal, untagged.view); next.action != actRecover || len(next.settings.tags) > 0 {
		t.Errorf("for an untagged vault the step is %+v", next)
	}
	if next := decide(unread.goal, unread.view); next.action != actRecover || hasTag(next.settings.tags, creatorTag) {
		t.Errorf("for a vault that cannot be read the step is %+v", next)
	}
}
