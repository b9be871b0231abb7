package vault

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
	Goal
	View
}

type change func(*input)

func inputWith(changes ...change) input {
	s := input{Goal: Goal{
		ID: ID{"sub", "rg", "vault"}, Location: "westus", TenantID: "tenant", Owner: "c/ns/kv", AllowPurge: true,
		Properties: v1alpha1.KeyVaultProperties{SKU: v1alpha1.KeyVaultSKU{Name: "standard"}},
	}}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func mode(m v1alpha1.CreateMode) change { return func(s *input) { s.Properties.CreateMode = m } }

var (
	recovers = mode("createOrRecover")
	purges   = mode("createOrPurge")
)

// live and deleted put a vault there that the goal so far would have made.
func live(s *input) {
	made := s.settingsFor(nil)
	s.Live = &armkeyvault.Vault{Location: new("West US"), Tags: made.Tags, Properties: &made.Properties}
}

func deleted(s *input) {
	s.Deleted = &Deleted{
		ID: ID{"SUB", "RG", "Vault"}, Location: "westus", Tags: s.settingsFor(nil).Tags,
		DeletedAt: deletionDate, ExpiresAt: deletionDate.AddDate(0, 0, 90),
	}
}

func taggedFor(owner string) change {
	return func(s *input) {
		tags := valueOf(s.Deleted).Tags
		if s.Live != nil {
			tags = s.Live.Tags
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
	delete(valueOf(s.Live).Tags, creatorTag)
	delete(valueOf(s.Deleted).Tags, creatorTag)
}

func confirming(date string) change { return func(s *input) { s.ConfirmPurge = date } }

func everOwned(s *input)  { s.EverOwned = true }
func unreadable(s *input) { s.CannotReadDeleted = true }
func conflicted(s *input) { s.NameTaken = true }
func global(s *input)     { s.SharedCredential = true }
func allowAdopt(s *input) { s.AllowAdopt = true }
func adopt(s *input)      { s.Adopt = true }
func manage(s *input)     { s.DeleteAdopted = true }
func takeOver(s *input)   { s.TakeOver = true }
func deleting(s *input)   { s.Deleting = true }
func drifted(s *input)    { s.Properties.SKU.Name = "premium" }
func shorter(s *input)    { s.Properties.SoftDeleteRetentionInDays = new(int32(7)) }
func longer(s *input)     { s.Properties.SoftDeleteRetentionInDays = new(int32(90)) }
func otherGroup(s *input) { s.Deleted.ID.Group = "rg-a" }

// expect checks a step against "action", "Reason" or "Reason: part of the message".
func expect(t *testing.T, s input, want string) {
	t.Helper()
	next := Decide(s.Goal, s.View)
	name, text, _ := strings.Cut(want, ": ")
	if got := cmp.Or(string(next.Action), next.Ready.Reason); got != name || !strings.Contains(next.Ready.Message, text) {
		t.Errorf("got %s: %s\nwant %s", got, next.Ready.Message, want)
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
		"no label":              {inputWith(purges, deleted, func(s *input) { s.AllowPurge = false }), "PurgeRefused: Guard 1"},
		"another group":         {inputWith(purges, deleted, otherGroup), `PurgeRefused: Guard 2: it was in resource group "rg-a" (westus), not in resource group "rg"`},
		"another subscription":  {inputWith(purges, deleted, func(s *input) { s.Deleted.ID.Subscription = "x" }), "PurgeRefused: Guard 2"},
		"another location":      {inputWith(purges, deleted, func(s *input) { s.Deleted.Location = "eastus" }), "PurgeRefused: Guard 2"},
		"a record with no ID":   {inputWith(purges, deleted, func(s *input) { s.Deleted.ID = ID{} }), "PurgeRefused: Guard 2"},
		"not read":              {inputWith(purges, unreadable, conflicted), "PurgeRefused: Guard 2"},
		"another's":             {inputWith(purges, deleted, taggedFor("x"), confirming("2026-03-01T12:00:00Z")), "PurgeRefused: Guard 3"},
		"taken over":            {inputWith(purges, deleted, taggedFor("x"), allowAdopt, takeOver), "purge"},
		"untagged, global":      {inputWith(purges, deleted, taggedFor(""), global), "PurgeRefused: Guard 3"},
		"an unnamed cluster's":  {inputWith(purges, deleted, taggedFor("x"), func(s *input) { s.FormerOwner = "x" }), "PurgeRefused: confirm-purge"},
		"no proof":              {inputWith(purges, deleted, unproven), "PurgeRefused: confirm-purge"},
		"untagged, adopted":     {inputWith(purges, deleted, taggedFor(""), adopt), "PurgeRefused: confirm-purge"},
		"not disposable":        {inputWith(deleted, purges), "PurgeRefused: confirm-purge=2026-03-01T12:00:00Z"},
		"confirmed":             {inputWith(deleted, purges, confirming("2026-03-01T12:00:00Z\n")), "purge"},
		"confirmed for another": {inputWith(deleted, purges, confirming("2026-03-01T12:00:01Z")), "PurgeRefused: Guard 3"},
		"confirmed with true":   {inputWith(deleted, purges, confirming("true"), func(s *input) { s.Deleted.DeletedAt = time.Time{} }), "PurgeRefused: Guard 3"},
		"protected":             {inputWith(purges, deleted, func(s *input) { s.Deleted.Protected = true }), "PurgeRefused: scheduledPurgeDate, 2026-05-30T12:00:00Z"},
		"owned":                 {inputWith(purges, deleted, everOwned), "recover"},
		"under way":             {inputWith(purges, deleted, func(s *input) { s.Deleted.Purging = true }), "Purging"},
		"skipped":               {inputWith(purges, deleted, func(s *input) { s.ObserveOnly = true }), "AzureResourceNotFound"},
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
		"a disposable tag that stays": {inputWith(purges, live, recovers, deleting, func(s *input) { s.Updated = true }), "SettingsRejected: not deleted"},
		"a stale disposable tag":      {inputWith(purges, live, recovers, deleting), "update"},
	}.run(t)
}

func TestAnIdentityThatCannotReadDeletedVaultsRecoversOnlyWhatItOwned(t *testing.T) {
	refused := func(s *input) { s.RecoveryRefused = true }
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
	protection := func(on bool) change { return func(s *input) { s.Properties.EnablePurgeProtection = &on } }
	cases{
		"retention":             {inputWith(longer, live, shorter), "ImmutableField: softDeleteRetentionInDays is 7"},
		"the rest comes first":  {inputWith(longer, live, shorter, drifted), "update"},
		"no adoption meanwhile": {inputWith(longer, live, shorter, taggedFor(""), adopt), "ImmutableField"},
		"retention, set once":   {inputWith(live, shorter), "update"},
		"protection off":        {inputWith(protection(true), live, protection(false)), "ImmutableField: enablePurgeProtection"},
		"protection on":         {inputWith(live, protection(true)), "update"},
		"location":              {inputWith(live, func(s *input) { s.Goal.Location = "eastus" }), "ImmutableField: spec.location"},
		"an update undone":      {inputWith(live, drifted, func(s *input) { s.Updated = true }), "SettingsRejected: spec.properties.sku"},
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
		s.PolicyTags = []string{"by-policy"}
		if err := cmp.Or(json.Unmarshal([]byte(spec), &s.Properties), json.Unmarshal([]byte(strings.Replace(shown, c.old, c.new, 1)), &s.Live)); err != nil {
			t.Fatal(err)
		}
		expect(t, s, c.want)
	}
}

func TestAnOmissionNeverOpensALiveVault(t *testing.T) {
	s := inputWith(live, drifted)
	closed := s.Live.Properties
	closed.NetworkACLs, closed.PublicNetworkAccess = firewall(&v1alpha1.KeyVaultNetworkACLs{DefaultAction: "Deny"}, nil), new("Disabled")
	closed.EnablePurgeProtection, closed.TenantID = new(true), new("its own")
	if got := Decide(s.Goal, s.View).Settings.differences(settingsOf(s.Live), nil); len(got) != 1 || got[0] != "spec.properties.sku" {
		t.Errorf("the update changes %v", got)
	}
}

func TestLongOwnersFitATagAndStayApart(t *testing.T) {
	long := strings.Repeat("n", 252)
	if a, b := Owner("c", "ns", long+"a"), Owner("c", "ns", long+"b"); a == b || len(a) > 256 {
		t.Errorf("got %q and %q", a, b)
	}
}

func TestTheSpecCannotSetTheReconcilersTags(t *testing.T) {
	s := inputWith()
	s.Tags = map[string]string{ownerTag: "c/x/y", " " + creatorTag: "c/x/y", strings.ToUpper(disposableTag): "true"}
	if tags := Decide(s.Goal, s.View).Settings.Tags; len(tags) != 2 || tag(tags, ownerTag) != s.Owner {
		t.Errorf("the vault gets %d tags, and the owner %q", len(tags), tag(tags, ownerTag))
	}
}

func TestAVaultThatStaysDisposableIsNotReady(t *testing.T) {
	s := inputWith(purges, live, recovers)
	s.Updated, s.PolicyTags = true, []string{disposableTag}
	expect(t, s, "SettingsRejected: spec.tags")
}

func TestARecoveryClaimsNothing(t *testing.T) {
	untagged, unread := inputWith(recovers, deleted, taggedFor("")), inputWith(recovers, unreadable, conflicted, everOwned)
	if next := Decide(untagged.Goal, untagged.View); next.Action != Recover || len(next.Settings.Tags) > 0 {
		t.Errorf("for an untagged vault the step is %+v", next)
	}
	if next := Decide(unread.Goal, unread.View); next.Action != Recover || hasTag(next.Settings.Tags, creatorTag) {
		t.Errorf("for a vault that cannot be read the step is %+v", next)
	}
}
