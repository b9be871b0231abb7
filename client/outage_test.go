package client_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// withCachedToken runs test in virtual time, with a client that has had the token "first".
func withCachedToken(t *testing.T, name string, test func(*testing.T, *scripted.Broker, *client.Client)) {
	t.Run(name, func(t *testing.T) {
		testenv.InVirtualTime(t, func(t *testing.T) {
			broker, c := scripted.Start(t, first)
			wantToken(t, c, "first")
			test(t, broker, c)
		})
	})
}

func TestTheLastTokenIsAPromptFallbackUntilItNearlyExpires(t *testing.T) {
	for name, outage := range map[string]func(*scripted.Broker){
		"killed":        (*scripted.Broker).Kill,
		"stalled":       func(b *scripted.Broker) { b.Script(scripted.Hang) },
		"shutting down": func(b *scripted.Broker) { b.Script(scripted.Fail(brokerv1.ReasonShuttingDown, 0)) },
		"rate limited":  func(b *scripted.Broker) { b.Script(scripted.Fail(brokerv1.ReasonRateLimited, 0)) },
		"internal":      func(b *scripted.Broker) { b.Script(scripted.Fail(brokerv1.ReasonInternal, 0)) },
	} {
		withCachedToken(t, name, func(t *testing.T, broker *scripted.Broker, c *client.Client) {
			outage(broker)
			time.Sleep(58 * time.Minute)
			asked := time.Now()
			token := wantToken(t, c, "first")
			if waited := time.Since(asked); waited > 2*time.Second || !token.RefreshAt.After(time.Now()) {
				t.Errorf("waited %v for a token to refresh at %v", waited, token.RefreshAt)
			}

			short, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
			defer cancel()
			if _, err := c.Token(short, teamA, nil); err != nil || short.Err() != nil {
				t.Errorf("with a short deadline: %v, and the context: %v", err, short.Err())
			}

			time.Sleep(time.Minute + time.Second)
			_ = wantError(t, c, teamA, nil)
		})
	}
}

func TestACachedTokenNeverHidesAnAnswer(t *testing.T) {
	withCachedToken(t, "new token", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Script(second)
		wantToken(t, c, "second")
	})
	withCachedToken(t, "after RetryInfo has passed", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Script(scripted.Fail(brokerv1.ReasonRateLimited, 20*time.Second), second)
		wantToken(t, c, "first")
		time.Sleep(19 * time.Second)
		wantToken(t, c, "first")
		time.Sleep(time.Second)
		wantToken(t, c, "second")
	})
}

func TestARefusalFromAnyCallDropsTheTargetsTokens(t *testing.T) {
	otherObject := proto.CloneOf(teamA)
	otherObject.Object, otherObject.ConsistentRead = "KeyVault/other", true
	for name, call := range map[string]func(context.Context, *client.Client) error{
		"Token": func(ctx context.Context, c *client.Client) error { _, err := c.Token(ctx, teamA, nil); return err },
		"another object": func(ctx context.Context, c *client.Client) error {
			_, err := c.Token(ctx, otherObject, nil)
			return err
		},
		"ClientConfig": func(ctx context.Context, c *client.Client) error { _, err := c.ClientConfig(ctx, teamA); return err },
		"Watch": func(ctx context.Context, c *client.Client) (err error) {
			for _, err = range c.Watch(ctx, teamA, nil) {
				continue
			}
			return err
		},
	} {
		withCachedToken(t, name, func(t *testing.T, broker *scripted.Broker, c *client.Client) {
			broker.Script(refusal)
			if call(t.Context(), c) == nil {
				t.Fatal("not refused")
			}
			broker.Kill()
			_ = wantError(t, c, teamA, nil)
		})
	}
	withCachedToken(t, "but not another tenant's", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Script(refusal)
		_ = wantError(t, c, scripted.Azure("team-b"), nil)
		broker.Kill()
		wantToken(t, c, "first")
	})
}

func TestAReplyThatArrivesAfterARefusalIsNotCached(t *testing.T) {
	withCachedToken(t, "", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		slow := func(ctx context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
			time.Sleep(time.Second)
			return second(ctx, target)
		}
		broker.Script(slow, refusal)
		go func() { _, _ = c.Token(t.Context(), teamA, nil) }()
		synctest.Wait()
		_ = wantError(t, c, teamA, nil)
		time.Sleep(2 * time.Second)
		broker.Kill()
		_ = wantError(t, c, teamA, nil)
	})
}

func TestATokenIsAFallbackOnlyForTheSameRequest(t *testing.T) {
	withCachedToken(t, "", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		consistent, named := proto.CloneOf(teamA), proto.CloneOf(teamA)
		consistent.ConsistentRead = true
		named.GetAzure().CredentialFrom = proto.String("")
		if _, err := c.Token(t.Context(), consistent, nil); err != nil {
			t.Fatal(err)
		}
		broker.Kill()
		for _, target := range []*brokerv1.Target{scripted.Azure("team-b"), scripted.AWS("team-a"), named, consistent, nil} {
			_ = wantError(t, c, target, nil)
		}
		for _, azure := range []*brokerv1.AzureTokenOptions{{Scopes: []string{"other/.default"}}, {TenantId: "other"}, {EnableCae: true}} {
			_ = wantError(t, c, teamA, &brokerv1.TokenOptions{Azure: azure})
		}
		wantToken(t, c, "first")
	})
}

func TestATokenThatTheCloudRejectedIsNeverAFallback(t *testing.T) {
	for name, options := range map[string]*brokerv1.TokenOptions{
		"fingerprint": {RejectedFingerprint: "first"},
		"claims":      {Azure: &brokerv1.AzureTokenOptions{Claims: "{}"}},
	} {
		withCachedToken(t, name, func(t *testing.T, broker *scripted.Broker, c *client.Client) {
			broker.Kill()
			_ = wantError(t, c, teamA, options)
			_ = wantError(t, c, teamA, nil)
		})
		withCachedToken(t, name+", but its replacement is", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
			broker.Script(second)
			if _, err := c.Token(t.Context(), teamA, options); err != nil {
				t.Fatal(err)
			}
			broker.Kill()
			wantToken(t, c, "second")
		})
	}
}

func TestALoginIsAFallbackOnlyForTheSameLogin(t *testing.T) {
	login := func(ctx context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
		token, err := second(ctx, target)
		token.Cloud = &brokerv1.Token_Login{Login: &brokerv1.LoginToken{Password: "password"}}
		return token, err
	}
	registry := client.RegistryLogin("a.azurecr.io")
	withCachedToken(t, "", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Script(login)
		testenv.Must(c.Token(t.Context(), teamA, registry))
		broker.Kill()
		if token, err := c.Token(t.Context(), teamA, registry); token.Reveal().GetLogin().GetPassword() != "password" {
			t.Errorf("got %v, %v", token, err)
		}
		for _, other := range []*brokerv1.TokenOptions{client.RegistryLogin("b.azurecr.io"), client.ClusterLogin("a.azurecr.io"), client.DatabaseLogin("a.azurecr.io")} {
			_ = wantError(t, c, teamA, other)
		}
		wantToken(t, c, "first")

		broker.Script(refusal)
		broker.Resume()
		time.Sleep(time.Minute) // The client connects again.
		_ = wantError(t, c, teamA, nil)
		broker.Kill()
		_ = wantError(t, c, teamA, registry)
	})
}

func TestATargetOfNoKnownCloudGetsNoAzureToken(t *testing.T) {
	withCachedToken(t, "", func(t *testing.T, _ *scripted.Broker, c *client.Client) {
		if err := wantError(t, c, &brokerv1.Target{Namespace: "team-a"}, nil); err.Reason != brokerv1.ReasonInternal {
			t.Errorf("got %#v", err)
		}
	})
}
