package compat

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestProtoStaysCompatible(t *testing.T) {
	const baseline = "testdata/proto"
	old, now := readTree(t, baseline, ".proto"), readTree(t, testenv.Path("proto"), ".proto")
	change{breaks: bufBreaking(t, old, now), record: func() error {
		err := os.RemoveAll(baseline)
		writeTree(t, baseline, now)
		return err
	}}.verify(t)
}

func TestReasonsKeepTheirCodes(t *testing.T) {
	var features []string
	for _, reason := range brokerv1.Reasons() {
		features = append(features, fmt.Sprintf("%s: %s", reason, reason.Code()))
	}
	changeFrom(t, "testdata/reasons.txt", features).verify(t)
}

// bufBreaking works on copies, so that buf applies its default and strictest
// rules, FILE, whatever the repository's buf.yaml says.
func bufBreaking(t *testing.T, old, now map[string]string) []string {
	t.Helper()
	const foundBreaks = 100
	dir := writeTree(t, t.TempDir(), now)
	stdout, _, code := testenv.Run(t, nil, testenv.Program(t, "buf"), "breaking", dir, "--against", writeTree(t, t.TempDir(), old))
	if code != 0 && (code != foundBreaks || stdout == "") {
		t.Fatalf("buf breaking: exit code %d", code)
	}
	return lines(strings.ReplaceAll(stdout, dir, "proto"))
}

func TestBufTellsABreakFromAnAddition(t *testing.T) {
	message := func(fields string) map[string]string {
		return map[string]string{"a.proto": `syntax = "proto3"; package a; message M {` + fields + `}`}
	}
	for fields, broken := range map[string]bool{
		"string name = 1; bool more = 2;": false,
		"string name = 2;":                true,
		"string title = 1;":               true,
	} {
		if got := bufBreaking(t, message("string name = 1;"), message(fields)); (len(got) > 0) != broken {
			t.Errorf("%s: breaks are %q, want any: %t", fields, got, broken)
		}
	}
}
