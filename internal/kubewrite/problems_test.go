package kubewrite

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/resolver/inventory"
)

const secret = "Secret/a/aso-credential"

var eventInterval = inventory.Interval(0)

func inState(source string, state brokerv1.CredentialState) *brokerv1.CredentialStatus {
	// Like a cloud's request ID, the time makes each message different.
	failure := &brokerv1.CredentialError{Message: time.Now().String(), Time: timestamppb.Now()}
	return &brokerv1.CredentialStatus{Source: source, State: state, LastError: failure}
}

func misconfigured(source string, reason brokerv1.Reason, message string) *brokerv1.CredentialStatus {
	return &brokerv1.CredentialStatus{Source: source, State: credstatus.StateOf(reason), ConfigError: &brokerv1.Refusal{Reason: string(reason), Message: message}}
}

func inLife(life uint64, credentials ...*brokerv1.CredentialStatus) statuses {
	return func(yield func(inventory.Credential, *brokerv1.CredentialStatus) bool) {
		for _, c := range credentials {
			if !yield(inventory.Credential{Life: life}, c) {
				return
			}
		}
	}
}

// pass waits for one interval, and returns its Events.
func (t *tracker) pass(credentials ...*brokerv1.CredentialStatus) (events []event) {
	time.Sleep(eventInterval)
	t.report(inLife(0, credentials...), func(e event) error {
		events = append(events, e)
		return nil
	})
	return events
}

func TestAnEventMarksEachChangeToOrFromAProblem(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		expiring := func(state brokerv1.CredentialState) *brokerv1.CredentialStatus {
			soon := timestamppb.New(time.Date(2000, 1, 3, 0, 0, 0, 0, time.UTC))
			return &brokerv1.CredentialStatus{Source: secret, State: state, ExpiresAt: soon, CertificateExpiresAt: soon}
		}
		changes := newTracker()
		for i, step := range []struct {
			status *brokerv1.CredentialStatus
			want   string
		}{
			{inState(secret, credstatus.OK), ""},
			{inState(secret, credstatus.Failing), ""},
			{inState(secret, credstatus.Refused), reasonRefused},
			{&brokerv1.CredentialStatus{Source: secret, State: credstatus.Refused}, ""},
			{inState(secret, credstatus.Unused), ""},
			{inState(secret, credstatus.Failing), ""},
			{misconfigured(secret, brokerv1.ReasonCredentialDisabled, "disabled"), ""},
			{inState(secret, credstatus.OK), reasonRecovered},
			{misconfigured(secret, brokerv1.ReasonCredentialInvalid, "one mistake"), reasonInvalid},
			{misconfigured(secret, brokerv1.ReasonCredentialInvalid, "another"), reasonInvalid},
			{misconfigured("Namespace/a", brokerv1.ReasonNotSynced, "cannot be read"), ""},
			{inState(secret, credstatus.Unused), reasonRecovered},
			{expiring(credstatus.OK), reasonExpiring},
			{expiring(credstatus.Failing), ""},
			{&brokerv1.CredentialStatus{Source: secret, State: credstatus.Unused, Method: brokerv1.Method_METHOD_CLIENT_CERTIFICATE}, ""}, // not yet opened
			{misconfigured("Namespace/b", brokerv1.ReasonNotSynced, "cannot be read"), ""},                                                // no longer listed
			{&brokerv1.CredentialStatus{Source: secret, State: credstatus.OK, ExpiresAt: timestamppb.Now()}, reasonDateNear},
			{inState(secret, credstatus.OK), reasonRecovered},
			{&brokerv1.CredentialStatus{Source: secret, State: credstatus.Refused, CausedBy: "AWSClusterStaticIdentity/root"}, ""},
		} {
			var got string
			for _, e := range changes.pass(step.status) {
				got += e.reason
			}
			if got != step.want {
				t.Errorf("step %d, %v: got %q, want %q", i, step.status, got, step.want)
			}
		}
	})
}

func TestAnEventThatCannotBeWrittenIsTriedAgain(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		changes := newTracker()
		for _, step := range []struct {
			state brokerv1.CredentialState
			want  string
		}{{credstatus.Refused, reasonRefused}, {credstatus.OK, reasonRecovered}} {
			status := inState(secret, step.state)
			changes.report(inLife(0, status), func(event) error { return errors.New("no answer") })
			if events := changes.pass(status); len(events) != 1 || events[0].reason != step.want {
				t.Errorf("after a failure, the Events are %v, want one %s", events, step.want)
			}
		}
	})
}

func TestAProblemThatLastsIsRepeatedBeforeItsEventExpires(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		changes, written := newTracker(), map[string]int{}
		once := inState("Secret/a/once", credstatus.Refused)
		for range 2 * time.Hour / eventInterval {
			for _, e := range changes.pass(inState(secret, credstatus.Refused), once) {
				written[e.source]++
			}
		}
		if written[secret] != 3 || written[once.GetSource()] != 1 {
			t.Errorf("the Events of two hours are %v", written)
		}
	})
}

func TestAFlappingCredentialCausesABoundedNumberOfEventsAndTheLastIsTrue(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		const minutes = 60
		changes := newTracker()
		var events []event
		for i := range minutes * time.Minute / eventInterval {
			events = append(events, changes.pass(inState(secret, []brokerv1.CredentialState{credstatus.Refused, credstatus.OK}[i%2]))...)
		}
		if len(events) > eventBurst+minutes {
			t.Errorf("%d Events in %d minutes", len(events), minutes)
		}
		for _, settled := range []struct {
			state brokerv1.CredentialState
			want  string
		}{{credstatus.Refused, reasonRefused}, {credstatus.OK, reasonRecovered}} {
			for range time.Minute/eventInterval + 1 {
				events = append(events, changes.pass(inState(secret, settled.state))...)
			}
			if last := events[len(events)-1]; last.reason != settled.want {
				t.Errorf("a minute after it settled as %v, the last Event is %v", settled.state, last)
			}
		}
	})
}

func TestOneNamespacesProblemsDoNotHoldBackAnothersEvent(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		var credentials []*brokerv1.CredentialStatus
		for i := range 10 * int(eventInterval/eventTime) {
			credentials = append(credentials, inState(fmt.Sprint("Secret/a/", i), credstatus.Refused))
		}
		events := newTracker().pass(append(credentials, inState("Secret/b/one", credstatus.Refused))...)
		if len(events) != eventBurst+1 || !slices.ContainsFunc(events, func(e event) bool { return e.source == "Secret/b/one" }) {
			t.Errorf("got %v", events)
		}
	})
}

func TestATenantsTextStaysTextInAnEvent(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		message := newTracker().pass(misconfigured(secret, brokerv1.ReasonCredentialInvalid, "100%s\x1b[2J\n\u202e"+strings.Repeat("€", maxEventMessage)))[0].message
		if !strings.HasPrefix(message, `100%s\x1b[2J\n\u202e€`) || len(message) > maxEventMessage || !utf8.ValidString(message) {
			t.Errorf("the message has %d bytes: %q", len(message), message)
		}
	})
}

func TestANewObjectOfTheSameNameHasNothingToRecoverFrom(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		changes := newTracker()
		changes.pass(inState(secret, credstatus.Refused))
		changes.report(inLife(1<<63, inState(secret, credstatus.OK)), func(e event) error {
			t.Errorf("got %v", e)
			return nil
		})
	})
}

func TestManyNamespacesThatKeepChangingDoNotHoldBackALaterOne(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		changes := newTracker()
		for pass := range 400 {
			var credentials []*brokerv1.CredentialStatus
			for i := range 10 * int(eventInterval/eventTime) {
				credentials = append(credentials, misconfigured(fmt.Sprintf("Secret/a%d/s", i), brokerv1.ReasonCredentialInvalid, strconv.Itoa(pass)))
			}
			events := changes.pass(append(credentials, inState("Secret/z/s", credstatus.Refused))...)
			if slices.ContainsFunc(events, func(e event) bool { return e.source == "Secret/z/s" }) {
				return
			}
		}
		t.Error("the last namespace never got its Event")
	})
}
