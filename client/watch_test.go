package client_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

func TestAWatchSurvivesOutagesAndEndsOnARefusal(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		broker, c := scripted.Start(t, first)
		steps := []func(){
			func() { broker.Script(second) },
			func() { broker.Script(scripted.Fail(brokerv1.ReasonShuttingDown, 0), first) },
			func() { broker.Kill(); time.AfterFunc(10*time.Minute, broker.Resume) },
			func() { broker.Script(refusal) },
		}
		var seen []string
		for token, err := range c.Watch(t.Context(), teamA, &brokerv1.TokenOptions{RejectedFingerprint: "old"}) {
			if err != nil {
				seen = append(seen, err.Error())
				continue
			}
			seen = append(seen, token.Fingerprint)
			steps[len(seen)-1]()
		}
		if want := []string{"first", "second", "first", "first", "CREDENTIAL_DISABLED: as scripted"}; !slices.Equal(seen, want) {
			t.Errorf("got %q, want %q", seen, want)
		}
		requests := broker.Requests()
		if requests[0].Options.GetRejectedFingerprint() != "old" || requests[len(requests)-1].Options.GetRejectedFingerprint() != "" {
			t.Errorf("rejected_fingerprint is for the first token only, got %v", requests)
		}
	})
}

func TestAWatchEndsWithItsContextOrItsLoop(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		_, c := scripted.Start(t, first)
		for range c.Watch(t.Context(), teamA, nil) {
			break
		}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var last error
		for _, last = range c.Watch(ctx, teamA, nil) {
			cancel()
		}
		if !errors.Is(last, context.Canceled) {
			t.Errorf("got %v", last)
		}
	})
}

func TestAWatchedTokenIsAFallbackUnlessItIsReadAfterARefusal(t *testing.T) {
	withCachedToken(t, "read in time", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Script(second)
		for range c.Watch(t.Context(), teamA, nil) {
			break
		}
		broker.Kill()
		wantToken(t, c, "second")
	})
	withCachedToken(t, "read late", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		for token := range c.Watch(t.Context(), teamA, nil) {
			if token.Fingerprint == "second" {
				break
			}
			broker.Script(second)
			synctest.Wait()
			broker.Script(refusal)
			_ = wantError(t, c, teamA, nil)
		}
		broker.Kill()
		_ = wantError(t, c, teamA, nil)
	})
}

func TestAWatchDropsARejectedTokenBeforeTheBrokerAnswers(t *testing.T) {
	withCachedToken(t, "", func(t *testing.T, broker *scripted.Broker, c *client.Client) {
		broker.Kill()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		for range c.Watch(ctx, teamA, &brokerv1.TokenOptions{RejectedFingerprint: "first"}) {
			continue
		}
		_ = wantError(t, c, teamA, nil)
	})
}

func TestAWatchEndsInPlaceOfChangingItsIdentity(t *testing.T) {
	for name, c := range map[string]struct {
		target  *brokerv1.Target
		answers []scripted.Answer
	}{
		"another subscription":              {teamA, []scripted.Answer{first, second.With(scripted.Elsewhere)}},
		"another account":                   {scripted.AWS("team-a"), []scripted.Answer{first, second.With(scripted.Elsewhere)}},
		"the global credential":             {teamA, []scripted.Answer{first, second.With(scripted.Global)}},
		"away from the global one and back": {teamA, []scripted.Answer{first.With(scripted.Global), second, first.With(scripted.Global)}},
	} {
		testenv.InVirtualTime(t, func(t *testing.T) {
			broker, connection := scripted.Start(t, c.answers[0])
			tokens := 0
			for _, err := range connection.Watch(t.Context(), c.target, nil) {
				if err != nil {
					testenv.WantMentions(t, err.Error(), "IDENTITY_CHANGED")
					break
				}
				if tokens++; tokens == len(c.answers) {
					break
				}
				// The next replica knows nothing of this stream.
				broker.Kill()
				broker.Script(c.answers[tokens])
				broker.Resume()
			}
			if tokens != len(c.answers)-1 {
				t.Errorf("%s: got %d of %d tokens, want all but the last", name, tokens, len(c.answers))
			}
		})
	}
}
