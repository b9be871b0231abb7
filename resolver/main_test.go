package resolver_test

import (
	"cmp"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/resolver/plan"
)

// decision is a row of a table: objects, a request, and the expected result.
type decision struct {
	name    string
	objects []string
	config  resolver.Config
	kinds   resolver.Kinds
	caller  string // empty: fx.Caller
	access  resolver.Access
	target  *brokerv1.Target
	options *brokerv1.TokenOptions
	// An endpoint's request has one of these in place of a target, and is for namespace a.
	roleARN, clientID string

	source string // of the plan, if it is allowed
	level  brokerv1.Level
	method brokerv1.Method
	verify func(*testing.T, *plan.Plan)

	reason brokerv1.Reason // if it is refused
	says   []string
}

func open(t testing.TB, kinds resolver.Kinds, objects ...string) *folder.Reader {
	t.Helper()
	reader, err := folder.Open([]string{fx.Write(t, t.TempDir(), "objects.yaml", objects...)}, folder.Options{Kinds: kinds})
	testenv.NoError(t, err)
	return reader
}

func newResolver(t testing.TB, reader resolver.Reader, config resolver.Config) *resolver.Resolver {
	t.Helper()
	r, err := resolver.New(reader, config)
	testenv.NoError(t, err)
	return r
}

// decide runs each row on top of base, through Resolve and through Explain.
func decide(t *testing.T, base []string, rows []decision) {
	t.Helper()
	for _, row := range rows {
		t.Run(row.name, func(t *testing.T) {
			r := newResolver(t, open(t, row.kinds, append(row.objects, base...)...), row.config).For(row.access)
			caller := cmp.Or(row.caller, fx.Caller)
			req, err := row.parse(r)
			if err != nil {
				row.check(t, nil, err)
				return
			}
			p, err := r.Resolve(t.Context(), caller, &req)
			row.check(t, p, err)

			steps, p, err := explain(t, r, caller, "", &req)
			row.check(t, p, err)
			if failed := steps[len(steps)-1].GetOutcome() == brokerv1.Outcome_OUTCOME_FAILED; failed != (err != nil) {
				t.Errorf("Explain ends in %v, with the error %v", steps[len(steps)-1], err)
			}
		})
	}
}

func (row decision) parse(r *resolver.Resolver) (resolver.Request, error) {
	switch {
	case row.roleARN != "":
		return r.ParseRole("a", plan.RoleARN{Text: row.roleARN})
	case row.clientID != "":
		return r.ParseClient("a", "aso-workload", row.clientID, row.options)
	}
	return r.Parse(row.target, row.options)
}

// explain returns Explain's result in parts.
func explain(t testing.TB, r *resolver.Resolver, caller, asCaller string, req *resolver.Request) ([]*brokerv1.Step, *plan.Plan, error) {
	e, err := r.Explain(t.Context(), caller, asCaller, req)
	switch {
	case err != nil:
		return nil, nil, err
	case e.Refusal != nil:
		return e.Steps, nil, e.Refusal
	}
	return e.Steps, e.Plan, nil
}

func (row decision) check(t *testing.T, p *plan.Plan, err error) {
	t.Helper()
	if row.reason != "" {
		if err == nil {
			t.Fatalf("got %v, want %s", p.Identity(), row.reason)
		}
		if got := refusal.From(err); got.Reason != row.reason {
			t.Fatalf("got %v, want %s", got, row.reason)
		}
		wantMessage(t, err.Error(), row.says...)
		return
	}
	if err != nil {
		t.Fatalf("refused: %v", err)
	}
	id := p.Identity()
	if id.GetSource() != row.source || row.level != 0 && id.GetLevel() != row.level || row.method != 0 && id.GetMethod() != row.method {
		t.Errorf("got %v, want %s at %v by %v", id, row.source, row.level, row.method)
	}
	if row.verify != nil {
		row.verify(t, p)
	}
}

func wantMessage(t *testing.T, message string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(message, part) {
			t.Errorf("%q does not say %q", message, part)
		}
	}
	if strings.Contains(strings.ToUpper(message), "PLANTED") {
		t.Errorf("%q holds a secret", message)
	}
}

// resolve parses and resolves a target for fx.Caller.
func resolve(t testing.TB, r *resolver.Resolver, target *brokerv1.Target, options *brokerv1.TokenOptions) *plan.Plan {
	t.Helper()
	req, err := r.Parse(target, options)
	testenv.NoError(t, err)
	p, err := r.Resolve(t.Context(), fx.Caller, &req)
	testenv.NoError(t, err)
	return p
}

// reasonOf returns "" for no error.
func reasonOf(err error) brokerv1.Reason {
	if err == nil {
		return ""
	}
	return refusal.From(err).Reason
}

func list[T any](items ...T) []T { return items }

func azureOptions(options *brokerv1.AzureTokenOptions) *brokerv1.TokenOptions {
	return &brokerv1.TokenOptions{Azure: options}
}

func scopes(scopes ...string) *brokerv1.TokenOptions {
	return azureOptions(&brokerv1.AzureTokenOptions{Scopes: scopes})
}
