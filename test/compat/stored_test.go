package compat

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"go/scanner"
	"go/token"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

// Each folder in here is frozen. A new kind or field goes in a new folder.
const frozen = "testdata/manifests"

func TestStoredManifestsResolveAsBefore(t *testing.T) {
	var features []string
	for name, text := range readTree(t, frozen, ".yaml") {
		features = append(features, fmt.Sprintf("%s: frozen at %.8x", name, sha256.Sum256([]byte(text))))
	}
	folders, err := os.ReadDir(frozen)
	testenv.NoError(t, err)
	for _, folder := range folders {
		report := output(t, nil, testenv.Binary(t), "check", "--output", "json", filepath.Join(frozen, folder.Name()))
		features = append(features, describeReport(t, folder.Name(), report)...)
	}
	changeFrom(t, "testdata/manifests.txt", features).verify(t)
}

// describeReport keeps each list on one line: access that widens is a break too.
func describeReport(t *testing.T, folder, text string) []string {
	var report struct {
		Namespaces, Grants, Trust []map[string]any
		Sources                   []string
	}
	testenv.NoError(t, json.Unmarshal([]byte(text), &report))
	features := []string{folder + ": sources " + asJSON(report.Sources)}
	for sort, entries := range map[string][]map[string]any{"namespace": report.Namespaces, "grant": report.Grants, "trust": report.Trust} {
		for _, entry := range entries {
			name := cmp.Or(entry["name"], entry["object"])
			for field, value := range entry {
				if field != "name" && field != "object" {
					features = append(features, fmt.Sprintf("%s %s %s: %s %s", folder, sort, name, field, asJSON(value)))
				}
			}
		}
	}
	return features
}

func TestEveryKindHasAFrozenManifest(t *testing.T) {
	manifests := strings.Join(slices.Collect(maps.Values(readTree(t, frozen, ".yaml"))), "\n")
	for _, crd := range readTree(t, testenv.Path("deploy", "crds"), ".yaml") {
		if kind, _, _ := strings.Cut(describeCRD(t, crd)[0], ":"); !strings.Contains(manifests, "\nkind: "+kind+"\n") {
			t.Errorf("add a folder with a %s to test/compat/%s", kind, frozen)
		}
	}
}

// storedKey matches annotations, labels, finalizers, vault tags and the keys of Secrets.
var storedKey = regexp.MustCompile(`^"((credbroker\.dev|serviceoperator\.azure\.com)[/-][\w.-]+` +
	`|AZURE_\w+|AUTH_MODE|USE_WORKLOAD_IDENTITY_AUTH|AccessKeyID|SecretAccessKey|SessionToken)"$`)

// Several keys are private constants, so they are looked for in the source.
func TestStoredKeysAreStillKnown(t *testing.T) {
	keys := stringsInSource(t, storedKey)
	changeFrom(t, "testdata/keys.txt", keys).verify(t)
}

// stringsInSource returns pattern's first group for each Go string literal of the product that matches.
func stringsInSource(t *testing.T, pattern *regexp.Regexp) (found []string) {
	forTests := regexp.MustCompile(`_test\.go$|^(sim|testenv)/`)
	for _, dir := range []string{"api", "client", "cmd", "internal", "reconciler", "resolver", "server"} {
		for name, source := range readTree(t, testenv.Path(dir), ".go") {
			if forTests.MatchString(name) {
				continue
			}
			var s scanner.Scanner
			s.Init(token.NewFileSet().AddFile(name, -1, len(source)), []byte(source), nil, 0)
			for _, kind, text := s.Scan(); kind != token.EOF; _, kind, text = s.Scan() {
				if match := pattern.FindStringSubmatch(text); match != nil {
					found = append(found, match[1])
				}
			}
		}
	}
	return found
}

const reportSample = `{"warnings": [{"message": "wide"}], "namespaces": [{"name": "a", "azure": "Secret/a/own", "aws": ["prod"]}]}`

func TestReportEditsAreClassified(t *testing.T) {
	describe := func(t *testing.T, report string) []string { return describeReport(t, "sample", report) }
	tryEdits(t, describe, reportSample, []edit{
		{"warning", "wide", "broad", compatible},
		{"new field", `"aws"`, `"gcp": [], "aws"`, compatible},
		{"another credential", "a/own", "system/global", breaking},
		{"lost identity", `"prod"`, "", breaking},
		{"gained identity", `"prod"`, `"prod", "root"`, breaking},
	})
}
