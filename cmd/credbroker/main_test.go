package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

var errRan = errors.New("the command ran")

// parse does all that comes before a command's own work.
func parse(args ...string) error {
	root := newRootCommand()
	for _, cmd := range root.Commands() {
		cmd.RunE = func(*cobra.Command, []string) error { return errRan }
	}
	if args[0] == "docker-credential" {
		args = append(args, "get")
	}
	root.SetArgs(args)
	root.SetOut(io.Discard)
	return root.Execute()
}

func variable(flag string) string {
	return "CREDBROKER_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

func wantRefusal(t *testing.T, name string, args ...string) {
	t.Helper()
	if err := parse(args...); !strings.Contains(fmt.Sprint(err), name) {
		t.Errorf("%q: got %v, want an error that names %s", args, err, name)
	}
}

func TestAnEmptyValueOfAFlagThatRestrictsIsRefusedByEveryCommand(t *testing.T) {
	restricting := []string{
		"namespace", "credential-from", "owner", "subscription-id", "last-credential", "scope", "tenant-id", "identity", "account-id",
		"as-caller", "replicas", "watch-namespaces", "kubeconfig", "manifests", "audit-log", "azure-global-secret", "azure-cloud",
		"azure-owner-kinds", "aws-audiences", "cluster-name", "diff", "strict", "consistent-read", "registry", "cluster", "database",
	}
	seen := map[string]bool{}
	for _, cmd := range newRootCommand().Commands() {
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			if !slices.Contains(restricting, f.Name) {
				return
			}
			seen[f.Name] = true
			t.Run(cmd.Name()+" --"+f.Name, func(t *testing.T) {
				wantRefusal(t, "--"+f.Name, cmd.Name(), "--"+f.Name+"=")
				wantRefusal(t, "--"+f.Name, cmd.Name(), "--"+f.Name+"= ")
				if cmd.Name() != "check" || f.Name != "namespace" { // That flag has no variable.
					t.Setenv(variable(f.Name), "")
					wantRefusal(t, variable(f.Name), cmd.Name())
				}
			})
		})
	}
	if len(seen) != len(restricting) {
		t.Errorf("of %q, the commands have only %v", restricting, seen)
	}
	wantRefusal(t, "--watch-namespaces", "serve", "--watch-namespaces=a,")
}

func TestAnEmptyValueThatGivesNothingMoreIsAccepted(t *testing.T) {
	t.Setenv("CREDBROKER_CERT", "")
	t.Setenv("CREDBROKER_TIMEOUT", "")
	t.Setenv("CREDBROKER_WATCH_NAMESPACES", "")
	for _, line := range []string{"token --server-name=", "serve --ops-listen= --federation-service-accounts= --watch-namespaces=a"} {
		if err := parse(strings.Fields(line)...); !errors.Is(err, errRan) {
			t.Errorf("%s: %v", line, err)
		}
	}
}

func TestAMisspeltVariableIsRefused(t *testing.T) {
	for misspelt, command := range map[string]string{
		"CREDBROKER_WATCH_NAMESPACE": "serve", "CREDBROKER_SUBSCRIPTION_IT": "token", "CREDBROKER_ACCOUNTID": "proxy", "CREDBROKER_CREDENTIALS_FROM": "config",
	} {
		t.Run(misspelt, func(t *testing.T) {
			t.Setenv(misspelt, "a")
			wantRefusal(t, misspelt, command)
		})
	}
}

func TestNoCommandTakesAnotherVariableForAMisspeltOne(t *testing.T) {
	commands := newRootCommand().Commands()
	// Kubernetes sets the first two for a Service named credbroker.
	for _, name := range []string{"port", "service-host", "dev", "dev-manifests", "version"} {
		t.Setenv(variable(name), "1")
	}
	for _, cmd := range commands {
		cmd.Flags().VisitAll(func(f *pflag.Flag) { t.Setenv(variable(f.Name), "1") })
	}
	for _, cmd := range commands {
		if err := parse(cmd.Name()); strings.Contains(fmt.Sprint(err), "misspelt") {
			t.Errorf("%s: %v", cmd.Name(), err)
		}
	}
}
