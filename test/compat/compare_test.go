package compat

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// needs marks a feature that is a requirement on users, as in "SUBJECT: needs maxLength 63".
// Every other feature is something that they can use.
const needs = ": needs "

// breaks returns each feature that is gone, and each requirement that is new or tighter
// on a subject that was already there.
func breaks(old, now []string) []string {
	var found []string
	for _, feature := range old {
		if !strings.Contains(feature, needs) && !slices.Contains(now, feature) {
			found = append(found, "gone or changed: "+feature)
		}
	}
	for _, feature := range now {
		subject, requirement, ok := strings.Cut(feature, needs)
		if !ok {
			continue
		}
		existed, met := false, false
		for _, was := range old {
			existed = existed || strings.HasPrefix(was, subject+": ")
			if before, ok := strings.CutPrefix(was, subject+needs); ok {
				met = met || implies(before, requirement)
			}
		}
		if existed && !met {
			found = append(found, "new or tighter: "+feature)
		}
	}
	return found
}

// implies reports whether all that met the old requirement meets the new one. Patterns
// and rules cannot be compared, so any edit of one counts as tighter.
func implies(old, now string) bool {
	keyword, was, _ := strings.Cut(old, " ")
	is, sameKeyword := strings.CutPrefix(now, keyword+" ")
	if !sameKeyword || was == is {
		return old == now
	}
	if keyword == "enum" {
		var before, after []any
		return json.Unmarshal([]byte(was), &before) == nil && json.Unmarshal([]byte(is), &after) == nil &&
			!slices.ContainsFunc(before, func(value any) bool { return !slices.Contains(after, value) })
	}
	before, err1 := strconv.ParseFloat(was, 64)
	after, err2 := strconv.ParseFloat(is, 64)
	return err1 == nil && err2 == nil &&
		(strings.HasPrefix(keyword, "max") && after > before || strings.HasPrefix(keyword, "min") && after < before)
}

// Whether an edit is a break.
const compatible, breaking = false, true

// An edit replaces one piece of a sample.
type edit struct {
	name, from, to string
	breaks         bool
}

// tryEdits tests a describer, and the comparison, on edits of a sample.
func tryEdits(t *testing.T, describe func(*testing.T, string) []string, sample string, edits []edit) {
	for _, e := range edits {
		t.Run(e.name, func(t *testing.T) {
			if !strings.Contains(sample, e.from) {
				t.Fatalf("the sample has no %q", e.from)
			}
			found := breaks(describe(t, sample), describe(t, strings.ReplaceAll(sample, e.from, e.to)))
			if (len(found) > 0) != e.breaks {
				t.Errorf("the breaks are %q, want any: %t", found, e.breaks)
			}
		})
	}
}
