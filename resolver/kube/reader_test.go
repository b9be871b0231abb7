package kube_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/kube"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

func TestNewNamesTheFlagOfABadOption(t *testing.T) {
	for flag, opts := range map[string]kube.Options{
		"--watch-namespaces":  {Namespaces: []string{"team-a", ""}},
		"--max-staleness":     {MaxStaleness: -time.Minute},
		"--azure-owner-kinds": {Kinds: resolver.Kinds{AzureOwners: []schema.GroupKind{{Kind: "Secret"}}}},
	} {
		if _, err := kube.New(&rest.Config{Host: "https://127.0.0.1:1"}, opts); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want an error that names %s", err, flag)
		}
	}
}

func TestNothingIsServedBeforeTheFirstList(t *testing.T) {
	link := kubetest.NewLink(t, kubetest.Shared(t).Config)
	thaw := link.Freeze(t)
	r := run(t, link.Config, kube.Options{})
	for _, consistent := range []bool{false, true} {
		_, err := r.View(t.Context(), consistent)
		if err := refused(err, brokerv1.ReasonNotSynced, ""); err != nil {
			t.Error(err)
		}
	}
	thaw()
	await(t, r, object.Key{Kind: object.KindNamespace, Name: "default"}, true)
}

func TestWaitForSyncSaysWhyTheServerCannotBeReached(t *testing.T) {
	r := run(t, &rest.Config{Host: "https://" + testenv.FreeAddress(t)}, kube.Options{})
	err := r.WaitForSync(t.Context())
	if err == nil || !strings.Contains(err.Error(), "Secret objects") || strings.Count(err.Error(), "connection refused") != 1 {
		t.Errorf("got %v, want the kinds and, once, the cause", err)
	}
}

func TestAChangeWakesOnlyThoseWhoReadTheObject(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	r := synced(t, c.Config, kube.Options{})
	key := object.Key{Kind: v1alpha1.KindAWSServiceAccountIdentity, Namespace: namespace, Name: "role"}
	identity := func(name, role, labels string) string {
		return fmt.Sprintf(`{apiVersion: credbroker.dev/v1alpha1, kind: %s, metadata: {namespace: %s, name: %s, labels: {%s}},
			spec: {roleARN: "arn:aws:iam::111111111111:role/%s"}}`, key.Kind, namespace, name, labels, role)
	}
	// Events of one kind arrive in order, so once a later object shows, those before it have been handled.
	handled := func(marker string) {
		c.Apply(t, identity(marker, "marker", ""))
		await(t, r, object.Key{Kind: key.Kind, Namespace: namespace, Name: marker}, true)
	}
	c.Apply(t, identity("role", "first", ""))
	handled("created")

	watch := r.Watchers().New()
	defer watch.Close()
	view, _ := r.View(t.Context(), false)
	before, _ := watch.Track(view).Get(t.Context(), key)

	c.Apply(t, identity("role", "first", "irrelevant: label"))
	handled("labelled")
	if len(watch.Changed()) > 0 {
		t.Error("a label, or another object, woke the watch")
	}
	if after := await(t, r, key, true); after.Version == before.Version {
		t.Error("the version for the audit record did not move on")
	}

	c.Apply(t, identity("role", "second", ""))
	handled("edited")
	if len(watch.Changed()) == 0 {
		t.Error("a new role did not wake the watch")
	}

	c.Delete(t, identity("role", "second", ""))
	await(t, r, key, false)
}

func TestReadingTheWatchesDoesNotAllocate(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	c.Apply(t, secret(namespace, "keys"))
	r := synced(t, c.Config, kube.Options{Namespaces: []string{namespace}})
	ctx := t.Context()
	allocations := testing.AllocsPerRun(1000, func() {
		view, _ := r.View(ctx, false)
		if o, _ := view.Get(ctx, secretKey(namespace, "keys")); o == nil {
			t.Fatal("the Secret is missing")
		}
		_, _ = view.Find(ctx, object.GrantsListing("caller", namespace))
		_, _ = view.IsSource(ctx, object.ControllerIdentityKey)
	})
	if allocations > 0 {
		t.Errorf("got %v allocations", allocations)
	}
}

func TestAConsistentReadTrustsOnlyTheAPIServers404(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	config := failing(c.Config, http.StatusNotFound, func(u *url.URL) bool { return path.Base(u.Path) == "misrouted" })
	r := synced(t, config, kube.Options{})
	for _, kind := range []string{object.KindSecret, v1alpha1.KindAWSServiceAccountIdentity, "AzureResourceGroup.credbroker.dev"} {
		if o, err := get(t.Context(), r, true, object.Key{Kind: kind, Namespace: namespace, Name: "absent"}); o != nil || err != nil {
			t.Errorf("an absent %s is %v, %v", kind, o, err)
		}
		_, err := get(t.Context(), r, true, object.Key{Kind: kind, Namespace: namespace, Name: "misrouted"})
		if err := refused(err, brokerv1.ReasonNotSynced, kind); err != nil {
			t.Error(err)
		}
	}
}

func TestAProxys404IsNeverTakenForAnAbsentKindOrAccount(t *testing.T) {
	c := kubetest.Shared(t)
	role := object.Key{Kind: v1alpha1.KindAWSClusterRoleIdentity, Name: "any"}
	for _, prefix := range []string{"/apis", "/apis/credbroker.dev"} {
		r := run(t, failing(c.Config, http.StatusNotFound, func(u *url.URL) bool {
			return strings.HasPrefix(u.Path, prefix) || strings.HasSuffix(u.Path, "/token")
		}), kube.Options{})
		if err := r.WaitForSync(t.Context()); err == nil {
			t.Errorf("%s: it synced without seeing a grant", prefix)
		}
		if _, err := get(t.Context(), r, false, role); err == nil {
			t.Errorf("%s: a role looks absent", prefix)
		}
		_, err := r.ServiceAccountToken(t.Context(), &plan.Federation{Namespace: "default", ServiceAccount: "any", Audiences: []string{"a"}})
		if err := refused(err, brokerv1.ReasonNotSynced, "try again"); err != nil {
			t.Error(err)
		}
	}
}

func TestAKindThatIsNotInstalledIsAbsentUntilItIs(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	gateway := schema.GroupKind{Group: "network.azure.com", Kind: "NatGateway"}
	r := synced(t, c.Config, kube.Options{MaxStaleness: 10 * time.Second, Kinds: resolver.Kinds{AzureOwners: []schema.GroupKind{gateway, gateway}}})
	key := object.Key{Kind: gateway.String(), Namespace: namespace, Name: "nat"}
	for _, consistent := range []bool{false, true} {
		if o, err := get(t.Context(), r, consistent, key); o != nil || err != nil {
			t.Fatalf("with no CRD, got %v, %v", o, err)
		}
	}

	c.InstallCRDs(t, kubetest.ASO)
	c.Apply(t, fmt.Sprintf("{apiVersion: network.azure.com/v1api20180101, kind: NatGateway, metadata: {namespace: %s, name: nat}}", namespace))
	if o, err := get(t.Context(), r, true, key); o == nil {
		t.Errorf("a consistent read missed the object of a new CRD: %v", err)
	}
	await(t, r, key, true)

	c.Delete(t, "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: natgateways.network.azure.com}}")
	await(t, r, key, false)
	testenv.Eventually(t, func() error {
		_, err := get(t.Context(), r, true, key)
		return err
	})
}

func TestAnOwnerIsReadWhileItsConversionWebhookIsDown(t *testing.T) {
	c := kubetest.Shared(t)
	version := func(name string, storage bool) string {
		return fmt.Sprintf("{name: %s, served: true, storage: %t, schema: {openAPIV3Schema: {type: object}}}", name, storage)
	}
	// Nothing listens at the webhook's address.
	crd := fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: groups.converted.example}, spec: {
		group: converted.example, scope: Namespaced, names: {kind: Group, plural: groups}, versions: [%s, %s],
		conversion: {strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/convert"}}}}}`,
		version("v1api20200601", false), version("v1api20200601storage", true))
	c.Apply(t, crd)
	t.Cleanup(func() { c.Delete(t, crd) })
	kind, namespace := schema.GroupKind{Group: "converted.example", Kind: "Group"}, c.Namespace(t, "team")
	testenv.Eventually(t, func() error {
		group := kubetest.Decode(t, "{apiVersion: converted.example/v1api20200601storage, kind: Group, metadata: {name: g, namespace: "+namespace+"}}")[0]
		return c.Client.Create(t.Context(), group)
	})
	r := run(t, c.Config, kube.Options{Kinds: resolver.Kinds{AzureOwners: []schema.GroupKind{kind}}})
	testenv.NoError(t, r.WaitForSync(t.Context()))
	if o, err := get(t.Context(), r, true, object.Key{Kind: kind.String(), Namespace: namespace, Name: "g"}); o == nil {
		t.Errorf("it is not found: %v", err)
	}
}

func TestAForbiddenKindIsAnErrorForThoseWhoNeedItUntilItIsAllowed(t *testing.T) {
	c := kubetest.Shared(t)
	user := c.Namespace(t, "user")
	c.Allow(t, user, "", readClusterKinds)
	r := run(t, c.User(t, user), kube.Options{MaxStaleness: 10 * time.Second})
	if err := r.WaitForSync(t.Context()); err == nil || !strings.Contains(err.Error(), "secrets is forbidden") {
		t.Errorf("WaitForSync returned %v", err)
	}
	testenv.Eventually(t, func() error {
		_, err := r.View(t.Context(), false)
		return refused(err, brokerv1.ReasonNotSynced, "forbidden to read Secret")
	})

	c.Allow(t, user, "", readClusterKinds+readSecrets)
	await(t, r, secretKey(user, "absent"), false)
	group := object.Key{Kind: "AzureResourceGroup.credbroker.dev", Namespace: user, Name: "absent"}
	view, _ := r.View(t.Context(), false)
	_, watched := view.Get(t.Context(), group)
	_, live := get(t.Context(), r, true, group)
	_, listed := view.List(t.Context(), "")
	if err := errors.Join(
		refused(watched, brokerv1.ReasonNotSynced, "forbidden to read AzureResourceGroup"),
		refused(live, brokerv1.ReasonNotSynced, "forbidden to read AzureResourceGroup"),
		refused(listed, brokerv1.ReasonNotSynced, "forbidden"),
	); err != nil {
		t.Error(err)
	}
	if r.Staleness() == 0 {
		t.Error("Staleness does not show the forbidden kind")
	}

	c.Allow(t, user, "", readClusterKinds+readSecrets+readOtherNamespacedKinds)
	await(t, r, group, false)
}

func TestWatchedNamespacesNeedOnlyRolesAndFailAlone(t *testing.T) {
	c := kubetest.Shared(t)
	served, roleless, unwatched, own := c.Namespace(t, "served"), c.Namespace(t, "roleless"), c.Namespace(t, "unwatched"), c.Namespace(t, "own")
	for _, namespace := range []string{served, roleless, unwatched, own} {
		c.Apply(t, secret(namespace, "keys"))
	}
	c.Allow(t, own, "", readClusterKinds)
	c.Allow(t, own, served, readSecrets+readOtherNamespacedKinds)
	c.Allow(t, own, own, readSecrets)
	r := run(t, c.User(t, own), kube.Options{Namespaces: []string{served, roleless, served}, SecretNamespaces: []string{own}})

	await(t, r, secretKey(served, "keys"), true)
	await(t, r, secretKey(own, "keys"), true)
	for key, reason := range map[object.Key]brokerv1.Reason{
		secretKey(roleless, "keys"):                   brokerv1.ReasonNotSynced,
		secretKey(unwatched, "keys"):                  brokerv1.ReasonNamespaceNotFound,
		{Kind: object.KindNamespace, Name: unwatched}: brokerv1.ReasonNamespaceNotFound,
		{Kind: object.KindNamespace, Name: own}:       brokerv1.ReasonNamespaceNotFound,
	} {
		for _, consistent := range []bool{false, true} {
			_, err := get(t.Context(), r, consistent, key)
			if err := refused(err, reason, ""); err != nil {
				t.Errorf("%s, consistent %t: %v", key, consistent, err)
			}
		}
	}
	view, _ := r.View(t.Context(), false)
	if namespaces, err := view.List(t.Context(), object.KindNamespace); len(namespaces) != 2 {
		t.Errorf("listed %d namespaces, want the 2 that are watched (%v)", len(namespaces), err)
	}
}

func TestAnObjectDeletedWhileNoWatchWasOpenGoesWithTheNextList(t *testing.T) {
	c := kubetest.Shared(t)
	namespace := c.Namespace(t, "team")
	c.Apply(t, secret(namespace, "kept"))
	c.Apply(t, secret(namespace, "deleted"))
	config := failing(c.Config, http.StatusGone, func(u *url.URL) bool { return path.Base(u.Path) == "secrets" && u.Query().Has("watch") })
	r := synced(t, config, kube.Options{})
	kept := await(t, r, secretKey(namespace, "kept"), true)

	c.Delete(t, secret(namespace, "deleted"))
	await(t, r, secretKey(namespace, "deleted"), false)
	if await(t, r, kept.Key, true) != kept {
		t.Error("an object that had not changed was replaced")
	}
}
