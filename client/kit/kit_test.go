package kit_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

const subscription = "aaaaaaaa-0000-0000-0000-000000000000"

func secret(name string, n int) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {namespace: team, name: %s}, stringData: {AZURE_SUBSCRIPTION_ID: %s,
  AZURE_TENANT_ID: bbbbbbbb-0000-0000-0000-000000000000, AZURE_CLIENT_ID: cccccccc-0000-0000-0000-00000000000%d, AZURE_CLIENT_SECRET: s}}
---
`, name, subscription, n)
}

var manifests = secret("aso-credential", 1) + secret("for-group", 2) + secret("for-object", 3) + `
{apiVersion: credbroker.dev/v1alpha1, kind: AzureResourceGroup,
  metadata: {namespace: team, name: group, annotations: {serviceoperator.azure.com/credential-from: for-group}}}
---
{apiVersion: credbroker.dev/v1alpha1, kind: CallerGrant, metadata: {name: all},
  spec: {callers: [spiffe://test/kit], namespaces: {all: true}, azure: {scopes: ["https://vault.azure.net/.default"]}}}`

// A fixture is a kit on a real broker, with an object of a kind that it knows nothing about.
type fixture struct {
	*kit.Kit
	box      *sandbox.Sandbox
	object   *corev1.ConfigMap
	events   chan string
	requests []*brokerv1.Target
	down     atomic.Bool
}

func newFixture(t *testing.T, meta metav1.ObjectMeta) *fixture {
	f := &fixture{box: testenv.Must(sandbox.Start(t.TempDir(), sandbox.Options{})), events: make(chan string, 10)}
	t.Cleanup(func() { _ = f.box.Close() })
	if err := f.box.Apply("objects.yaml", manifests); err != nil {
		t.Fatal(err)
	}
	options := testenv.Must(f.box.Issue("kit", "spiffe://test/kit"))
	options.DialOptions = []grpc.DialOption{grpc.WithUnaryInterceptor(f.intercept)}
	broker := testenv.Must(client.New(f.box.Address, options))
	t.Cleanup(func() { _ = broker.Close() })

	meta.Namespace, meta.Name = "team", "thing"
	f.object = &corev1.ConfigMap{ObjectMeta: meta}
	f.Kit = kit.New(broker, fake.NewClientBuilder().WithObjects(f.object).Build(), &events.FakeRecorder{Events: f.events})
	return f
}

func (f *fixture) intercept(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	if f.down.Load() {
		return status.Error(codes.Unavailable, "connection refused")
	}
	f.requests = append(f.requests, request.(interface{ GetTarget() *brokerv1.Target }).GetTarget())
	return invoke(ctx, method, request, reply, conn, options...)
}

func TestTheCredentialFollowsTheObjectsAnnotationAndOwner(t *testing.T) {
	group := metav1.OwnerReference{APIVersion: "credbroker.dev/v1alpha1", Kind: "AzureResourceGroup", Name: "group"}
	controller, bystander := group, metav1.OwnerReference{APIVersion: "v1", Kind: "Pod", Name: "other"}
	controller.Controller = new(true)
	from := func(name string) map[string]string { return map[string]string{v1alpha1.AnnotationCredentialFrom: name} }
	for name, c := range map[string]struct {
		meta metav1.ObjectMeta
		want string
	}{
		"nothing":               {metav1.ObjectMeta{}, "aso-credential"},
		"one owner":             {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{group}}, "for-group"},
		"a controller":          {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{bystander, controller}}, "for-group"},
		"no controller":         {metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{bystander, group}}, "CredentialInvalid"},
		"an annotation":         {metav1.ObjectMeta{Annotations: from("for-object"), OwnerReferences: []metav1.OwnerReference{bystander, group}}, "for-object"},
		"an empty annotation":   {metav1.ObjectMeta{Annotations: from("")}, "InvalidRequest"},
		"a misspelt annotation": {metav1.ObjectMeta{Annotations: map[string]string{"serviceoperator.azure.com/credential-form": "for-object"}}, "CredentialInvalid"},
		"a label":               {metav1.ObjectMeta{Labels: from("for-object")}, "CredentialInvalid"},
		"a missing Secret":      {metav1.ObjectMeta{Annotations: from("absent")}, "SecretNotFound"},
		"another subscription": {metav1.ObjectMeta{Annotations: map[string]string{
			v1alpha1.AnnotationSubscription: "dddddddd-0000-0000-0000-000000000000",
		}}, "SubscriptionMismatch"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, c.meta)
			before := maps.Clone(f.object.Annotations)
			_, err := f.Azure(t.Context(), f.object)
			got := f.object.Annotations[v1alpha1.AnnotationLastCredential]
			if ready, refused := kit.NotReady(err); refused && maps.Equal(before, f.object.Annotations) {
				got = ready.Reason
			}
			if got != c.want {
				t.Errorf("got %q and %v, want %s", got, err, c.want)
			}
		})
	}
}

func TestALaterReconcileCostsOneCallAndNoWrite(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	testenv.Must(f.Azure(t.Context(), f.object))
	if first := f.requests[0]; !first.GetConsistentRead() || first.GetObject() != "ConfigMap/thing" {
		t.Errorf("the first request is %v", first)
	}
	version := f.object.ResourceVersion
	f.requests = nil

	azure := testenv.Must(f.Azure(t.Context(), f.object))
	armScope := azure.Options.Cloud.Services["resourceManager"].Audience + "/.default"
	testenv.Must(azure.Credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{armScope}, EnableCAE: true}))
	if len(f.requests) != 1 || f.requests[0].GetConsistentRead() || f.requests[0].GetAzure().GetSubscriptionId() != subscription {
		t.Errorf("the requests are %v", f.requests)
	}
	if f.object.ResourceVersion != version || len(f.events) != 1 || !strings.Contains(<-f.events, "CredentialFrom Using the credential from Secret/team/aso-credential") {
		t.Errorf("the object was written again, or has not exactly one event: %+v", f.object)
	}
}

func TestAnotherScopeGetsItsOwnToken(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	token := testenv.Must(testenv.Must(f.Azure(t.Context(), f.object)).Credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"https://vault.azure.net/.default"}}))
	if facts, _ := f.box.Cloud.Entra.Lookup(token.Token); facts.Audience != "https://vault.azure.net" {
		t.Errorf("the token is for %q", facts.Audience)
	}
}

func TestNoCredentialLeavesUntilItIsRecorded(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	f.object.ResourceVersion = "1"
	azure, err := f.Azure(t.Context(), f.object)
	if azure != nil || !apierrors.IsConflict(err) || len(f.object.Annotations) > 0 {
		t.Errorf("got %v and %v, with the annotations %v", azure, err, f.object.Annotations)
	}
}

func TestAReconcileSurvivesAnOutageButNotARefusal(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	testenv.Must(f.Azure(t.Context(), f.object))
	before := testenv.Must(f.Azure(t.Context(), f.object))
	f.down.Store(true)
	if during := testenv.Must(f.Azure(t.Context(), f.object)); during.Token.Fingerprint != before.Token.Fingerprint {
		t.Error("the last token was not used")
	}

	f.down.Store(false)
	if err := f.box.Apply("objects.yaml", ""); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, func() error { // A slow refusal leads to the fallback token.
		_, err := f.Azure(t.Context(), f.object)
		if failure, ok := errors.AsType[*client.Error](err); !ok || !failure.Refused() {
			return fmt.Errorf("not refused: %w", err)
		}
		return nil
	})
}

func TestANewObjectGetsNoFallbackFromAnEarlierOneOfItsName(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	testenv.NoError(t, f.box.Apply("aws.yaml", fx.Join(fx.Static("keys", "{list: [team]}"), fx.Keys("keys", "old-tenant"),
		fx.Grant("aws", "spiffe://test/kit", "namespaces: {list: [team]}", `aws: {allowSources: ["*"]}`))))
	spec := kit.AWSSpec{IdentityRef: &brokerv1.IdentityRef{Kind: "AWSClusterStaticIdentity", Name: "keys"}}
	for range 2 {
		testenv.Must(f.AWS(t.Context(), f.object, spec))
	}
	f.down.Store(true)
	testenv.Must(f.AWS(t.Context(), f.object, spec))

	f.object.Annotations, f.object.UID = nil, "another"
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if credential, err := f.AWS(ctx, f.object, spec); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, %v", credential, err)
	}
}

func TestABlankIdentityRefIsNotTheControllerIdentity(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	_, err := f.AWS(t.Context(), f.object, kit.AWSSpec{IdentityRef: &brokerv1.IdentityRef{}})
	if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Reason != brokerv1.ReasonInvalidRequest {
		t.Errorf("got %v", err)
	}
}

func TestAKitWithNoRecorderEmitsNoEvent(t *testing.T) {
	f := newFixture(t, metav1.ObjectMeta{})
	broker := testenv.Must(client.New(f.box.Address, testenv.Must(f.box.Issue("kit", "spiffe://test/kit"))))
	defer broker.Close()
	quiet := kit.New(broker, fake.NewClientBuilder().WithObjects(f.object).Build(), nil)
	if azure := testenv.Must(quiet.Azure(t.Context(), f.object)); azure.SubscriptionID != subscription {
		t.Errorf("got %+v", azure)
	}
}

func TestALongOutageNeitherStallsAReconcileNorFailsItsLaterCalls(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, c := scripted.Start(t, scripted.Token("aso-credential", time.Hour))
		object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "thing"}}
		k := kit.New(c, fake.NewClientBuilder().WithObjects(object).Build(), nil)
		for range 2 {
			testenv.Must(k.Azure(t.Context(), object))
		}
		broker.Kill()
		time.Sleep(10 * time.Minute)
		started := time.Now()
		azure := testenv.Must(k.Azure(t.Context(), object))
		if took := time.Since(started); took > 4*time.Second {
			t.Errorf("it took %v", took)
		}
		time.Sleep(time.Minute)
		_, err := azure.Credential.GetToken(t.Context(), policy.TokenRequestOptions{Scopes: []string{"https://management.core.windows.net//.default"}, EnableCAE: true})
		testenv.NoError(t, err)
	})
}
