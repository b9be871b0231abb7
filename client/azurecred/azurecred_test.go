package azurecred_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/azurecred"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// echo stands for the network, and sends a request's headers back.
type echo struct{}

func (echo) Do(r *http.Request) (*http.Response, error) {
	return &http.Response{StatusCode: http.StatusOK, Header: r.Header, Body: http.NoBody, Request: r}, nil
}

func TestAnARMClientKeepsItsTokenUntilRefreshAtAndStopsOnARefusal(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, c := scripted.Start(t, scripted.Token("first", time.Hour))
		config, err := c.ClientConfig(t.Context(), scripted.Azure("team-a"))
		if err != nil {
			t.Fatal(err)
		}
		options := azurecred.ClientOptions(config)
		options.Transport = echo{}
		sdk, err := arm.NewClient("test", "v1.0.0", azurecred.New(c, scripted.Azure("team-a")), options)
		if err != nil {
			t.Fatal(err)
		}
		bearer := func() (string, error) {
			request, err := runtime.NewRequest(t.Context(), http.MethodGet, sdk.Endpoint())
			if err != nil {
				return "", err
			}
			response, err := sdk.Pipeline().Do(request)
			if err != nil {
				return "", err
			}
			defer response.Body.Close()
			return response.Header.Get("Authorization"), nil
		}
		for _, want := range []string{"first", "first", "second"} {
			if got, err := bearer(); got != "Bearer secret-"+want {
				t.Fatalf("got %q, %v; want %s", got, err, want)
			}
			broker.Script(scripted.Token("second", time.Hour))
			time.Sleep(3 * time.Minute)
		}

		broker.Script(scripted.Fail(brokerv1.ReasonCredentialDisabled, 0))
		time.Sleep(3 * time.Minute)
		_, err = bearer()
		if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Reason != brokerv1.ReasonCredentialDisabled {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnARMClientSendsAtMostThreeAuxiliaryTokens(t *testing.T) {
	_, c := scripted.Start(t, scripted.Token("a", time.Hour))
	config := testenv.Must(c.ClientConfig(t.Context(), scripted.Azure("team-a")))
	config.GetAzure().AdditionalTenants = []string{"a", "b", "c", "d", "e"}
	callWith := func(tenants int) error {
		options := azurecred.ClientOptions(config)
		options.Transport, options.AuxiliaryTenants = echo{}, options.AuxiliaryTenants[:tenants]
		sdk := testenv.Must(arm.NewClient("test", "v1.0.0", azurecred.New(c, scripted.Azure("team-a")), options))
		response, err := sdk.Pipeline().Do(testenv.Must(runtime.NewRequest(t.Context(), http.MethodGet, sdk.Endpoint())))
		if err != nil {
			return err
		}
		return response.Body.Close()
	}
	testenv.NoError(t, callWith(3))
	testenv.WantMentions(t, fmt.Sprint(callWith(4)), "at most 3", "AZURE_ADDITIONAL_TENANTS")
}

func TestEachRequestHasItsOwnTokenAndAChallengeReplacesIt(t *testing.T) {
	broker, c := scripted.Start(t, scripted.Token("a", time.Hour), scripted.Token("b", time.Hour), scripted.Token("c", time.Hour), scripted.Token("d", time.Hour))
	credential := azurecred.New(c, scripted.Azure("team-a"))
	scopes := []string{"one/.default"}
	for _, step := range []struct {
		options policy.TokenRequestOptions
		want    string
	}{
		{policy.TokenRequestOptions{Scopes: scopes}, "a"},
		{policy.TokenRequestOptions{Scopes: []string{"two/.default"}}, "b"},
		{policy.TokenRequestOptions{Scopes: scopes, TenantID: "other"}, "c"},
		{policy.TokenRequestOptions{Scopes: scopes}, "a"},
		{policy.TokenRequestOptions{Scopes: scopes, Claims: "{}"}, "d"},
		{policy.TokenRequestOptions{Scopes: scopes}, "d"},
	} {
		if token, err := credential.GetToken(t.Context(), step.options); token.Token != "secret-"+step.want {
			t.Fatalf("%+v: got %q, %v; want %s", step.options, token.Token, err, step.want)
		}
	}
	if sent := broker.Requests(); len(sent) != 4 || sent[2].Options.GetAzure().GetTenantId() != "other" || sent[3].Options.GetAzure().GetClaims() != "{}" {
		t.Errorf("the broker saw %v", sent)
	}
}

func TestTheOtherCloudIsAnError(t *testing.T) {
	_, c := scripted.Start(t, scripted.Token("a", time.Hour))
	credential := azurecred.New(c, scripted.AWS("team-a"))
	if _, err := credential.GetToken(t.Context(), policy.TokenRequestOptions{}); err == nil {
		t.Error("an AWS target gave a token")
	}
	if _, err := arm.NewClient("test", "v1.0.0", credential, azurecred.ClientOptions(nil)); err == nil {
		t.Error("no config passed for the public cloud")
	}
}

func TestACredentialKeepsToItsFirstSubscriptionAndOffTheGlobalOne(t *testing.T) {
	own := scripted.Token("own", time.Hour)
	for _, other := range []scripted.Answer{own.With(scripted.Elsewhere), own.With(scripted.Global)} {
		_, c := scripted.Start(t, own, other, own)
		credential := azurecred.New(c, scripted.Azure("team-a"))
		options := policy.TokenRequestOptions{Scopes: []string{"two/.default"}}
		testenv.Must(credential.GetToken(t.Context(), policy.TokenRequestOptions{}))
		_, err := credential.GetToken(t.Context(), options)
		if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Reason != brokerv1.ReasonIdentityChanged {
			t.Errorf("got %v", err)
		}
		testenv.Must(credential.GetToken(t.Context(), options))
	}
}
