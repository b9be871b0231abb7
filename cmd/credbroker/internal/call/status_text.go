package call

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/credstatus"
)

// How much of a long answer is printed. The rest is counted.
const (
	maxDetailed  = 10 // problems
	maxRows      = 30 // in each table
	maxUsesShown = 3  // for each credential
)

// listing is the merged answer of the replicas.
type listing struct {
	replicas                   []replicaResult
	credentials                []*brokerv1.CredentialStatus
	onlyProblems, oneNamespace bool
	now                        time.Time
}

// String is for a terminal: a summary, the problems, and then the rest.
func (s listing) String() string {
	var problems, others []*brokerv1.CredentialStatus
	for _, c := range s.worstFirst() {
		if c.GetProblem() {
			problems = append(problems, c)
		} else if !s.onlyProblems {
			others = append(others, c)
		}
	}
	sections := []string{s.summary(len(problems))}
	if s.oneNamespace {
		problems, others = append(problems, others...), nil
	}
	detailed := min(len(problems), maxDetailed)
	for _, c := range problems[:detailed] {
		sections = append(sections, s.details(c))
	}
	for _, rest := range [][]*brokerv1.CredentialStatus{problems[detailed:], others} {
		if len(rest) > 0 {
			sections = append(sections, s.table(rest))
		}
	}
	return strings.Join(sections, "\n")
}

func (s listing) worstFirst() []*brokerv1.CredentialStatus {
	return slices.SortedStableFunc(slices.Values(s.credentials), func(a, b *brokerv1.CredentialStatus) int {
		return credstatus.CompareStates(b.GetState(), a.GetState())
	})
}

func (s listing) summary(problems int) string {
	var silent strings.Builder
	answered := 0
	for _, r := range s.replicas {
		if r.answered() {
			answered++
		} else {
			silent.WriteString(output.Wrap(0, "NO ANSWER from "+r.Address+", so this may be incomplete") + errorText(r.Error))
		}
	}
	counts := map[brokerv1.CredentialState]int{}
	for _, c := range s.credentials {
		counts[c.GetState()]++
	}
	var t output.Table
	t.Field("Replicas", fmt.Sprintf("%d of %d answered", answered, len(s.replicas)))
	parts := []string{fmt.Sprintf("%d in all", len(s.credentials))}
	for _, state := range slices.Backward(credstatus.States) {
		if counts[state] > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", counts[state], credstatus.Name(state)))
		}
	}
	t.Field("Credentials", strings.Join(parts, ", "))
	t.Field("Problems", fmt.Sprint(problems))
	return t.String() + silent.String()
}

// label is in capitals for what needs attention.
func label(c *brokerv1.CredentialStatus) string {
	switch name := credstatus.Name(c.GetState()); {
	case credstatus.IsError(c.GetState()) && c.GetCausedBy() == "":
		return strings.ToUpper(name)
	case c.GetProblem():
		return "EXPIRING"
	default:
		return name
	}
}

func (s listing) details(c *brokerv1.CredentialStatus) string {
	text := output.Wrap(0, label(c)+" "+c.GetSource())
	if cause := c.GetCausedBy(); cause != "" {
		text += output.Wrap(1, "Caused by "+cause)
	}
	if behind := s.countCausedBy(c); behind > 0 {
		text += output.Wrap(1, fmt.Sprintf("Other credentials that fail because of it: %d", behind))
	}
	if failure := c.GetConfigError(); failure != nil {
		text += output.Wrap(1, failure.GetMessage())
	}
	if failure := c.GetLastError(); failure != nil && (c.GetConfigError() == nil || !c.GetProblem()) {
		text += output.Wrap(1, "Last error, "+relative(failure.GetTime(), s.now)+": "+failure.GetMessage())
	}
	if expires := c.GetExpiresAt(); expires != nil {
		text += output.Wrap(1, "Expiry: "+expires.AsTime().Format(time.RFC3339)+", "+relative(expires, s.now))
	}
	shown := c.GetUses()[:min(len(c.GetUses()), maxUsesShown)]
	for _, use := range shown {
		text += s.describeUse(use)
	}
	if more := namespacesUsing(c) - len(shown); more > 0 {
		text += output.Wrap(1, fmt.Sprintf("And in %d more: pick one with --namespace", more))
	}
	return text
}

func (s listing) countCausedBy(link *brokerv1.CredentialStatus) (n int) {
	for _, c := range s.credentials {
		if c.GetCausedBy() == link.GetSource() {
			n++
		}
	}
	return n
}

func (s listing) describeUse(use *brokerv1.CredentialUse) string {
	line := "In " + use.GetNamespace() + ": " + credstatus.Name(use.GetState()) + ", last success " + relative(use.GetLastSuccessAt(), s.now)
	if expires := use.GetTokenExpiresAt(); expires != nil {
		line += ", token expiry " + relative(expires, s.now)
	}
	text := output.Wrap(1, line)
	for _, caller := range use.GetCallers() {
		text += output.Wrap(2, caller.GetName()+" asked "+relative(caller.GetLastRequestAt(), s.now))
	}
	return text
}

// table has the credential last, so that one long name does not widen every row.
func (s listing) table(credentials []*brokerv1.CredentialStatus) string {
	t := output.Table{{"STATE", "LAST SUCCESS", "NAMESPACES", "CREDENTIAL"}}
	for _, c := range credentials[:min(len(credentials), maxRows)] {
		t.Add(label(c), relative(c.GetLastSuccessAt(), s.now), fmt.Sprint(namespacesUsing(c)), c.GetSource())
	}
	if more := len(credentials) - maxRows; more > 0 {
		return t.String() + fmt.Sprintf("And %d more: use --namespace, or --output json for all\n", more)
	}
	return t.String()
}

func namespacesUsing(c *brokerv1.CredentialStatus) int {
	return len(c.GetUses()) + int(c.GetOmittedUses())
}

// errorText indents an error of a call, which may have several lines.
func errorText(message string) (text string) {
	for line := range strings.Lines(message) {
		text += output.Wrap(1, strings.TrimSpace(line))
	}
	return text
}

// relative returns a time as kubectl shows an age: "5m ago", or "in 2d".
func relative(t *timestamppb.Timestamp, now time.Time) string {
	if t == nil {
		return "none"
	}
	// A replica's clock may be a little ahead.
	if ahead := t.AsTime().Sub(now); ahead > 5*time.Second {
		return "in " + duration.HumanDuration(ahead)
	}
	return duration.HumanDuration(max(0, now.Sub(t.AsTime()))) + " ago"
}
