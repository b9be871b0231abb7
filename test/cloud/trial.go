package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"
)

// An assumption is something that the code relies on a cloud to do.
type assumption struct {
	name      string
	needs     []string // settings
	usesVault bool
	notInMoto string // why moto cannot serve it
	check     func(*trial)
}

func with(base []string, more ...string) []string { return slices.Concat(base, more) }

type result string

const (
	pending result = ""
	passed  result = "ok"
	failed  result = "FAILED"
	notRun  result = "not run"
)

// A trial is one check of an assumption. As in a test, the first failure ends it.
type trial struct {
	assumption
	*account
	ctx   context.Context
	vault *vault // if it uses one

	result result
	notes  []string // for the report
}

func newTrial(a assumption, account *account) *trial {
	t := &trial{assumption: a, account: account, ctx: context.Background()}
	switch missing := t.lacks(a.needs...); {
	case a.notInMoto != "" && t.settings["aws.moto"] != "":
		t.result, t.notes = notRun, []string{"moto " + a.notInMoto}
	case len(missing) > 0:
		t.result, t.notes = notRun, []string{"needs " + missing[0]}
	case a.usesVault:
		t.vault = newVault(t)
	}
	return t
}

func (t *trial) run() {
	var running sync.WaitGroup
	running.Go(func() {
		defer func() {
			if recover() != nil { // The SDKs' fields are pointers, and the vaults must still be removed.
				t.notes = append(t.notes, "the reply lacks a field")
			}
		}()
		t.result = failed
		t.check(t)
		t.result = passed
	})
	running.Wait()
}

// expect ends the trial unless ok. The note goes into the report, so it must hold no text from a cloud or a setting.
func (t *trial) expect(ok bool, note string, args ...any) {
	if !ok {
		t.notes = append(t.notes, fmt.Sprintf(note, args...))
		runtime.Goexit()
	}
}

func (t *trial) succeeds(err error) {
	t.expect(err == nil, "got %s, want success", t.show(err))
}

// refused expects one of the answers that the code treats alike, and notes which came.
func (t *trial) refused(err error, answers ...string) {
	t.expect(answerOf(err).is(answers...), "got %s, want %s", t.show(err), strings.Join(answers, " or "))
	t.notes = append(t.notes, t.show(err))
}

// refusedWith is for a code with several causes, which the broker tells apart by a phrase.
func (t *trial) refusedWith(err error, answer, phrase string) {
	t.refused(err, answer)
	t.expect(strings.Contains(answerOf(err).message, phrase), "the message lacks %q", phrase)
}

// lasts expects a lifetime within bounds, give or take a difference between clocks.
func (t *trial) lasts(expiry time.Time, least, most time.Duration) {
	const skew = 6 * time.Minute
	left := time.Until(expiry)
	t.expect(left > least-skew && left < most+skew, "it lasts %v, want from %v to %v", left.Round(time.Minute), least, most)
}

// A finding is an error in this program's own words, which the report may show.
type finding string

func (f finding) Error() string { return string(f) }

// show returns what the report may say of an error.
func (t *trial) show(err error) string {
	if f, ok := errors.AsType[finding](err); ok {
		return string(f)
	}
	switch got := answerOf(err); {
	case err == nil:
		return "success"
	case got.status == 0:
		return "no answer"
	case !codePattern.MatchString(got.code) || t.appearIn(got.code):
		return fmt.Sprint(got.status)
	default:
		return fmt.Sprint(got.status, " ", got.code)
	}
}
