// Package cliflags holds the groups of flags that several commands share.
package cliflags

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/pflag"
)

// mayBeEmpty lists the flags whose empty value gives nobody more access. For any other flag it is
// an error: it usually comes from an unset shell variable, and would turn a restriction off.
var mayBeEmpty = []string{
	"broker", "ca", "cert", "key", "server-name", "enroll-token-file", "enroll-address", "timeout", "log-level",
	"object", "region", "claims", "min-validity", "rejected-fingerprint",
	"otlp-endpoint", "aws-region",
	"tls-cert", "tls-key", "client-ca", "enroll-ca-cert", "enroll-ca-key", "service-account-tokens",
	"federation-service-accounts", "azure-shared-federation", "default-namespace", "exclude",
}

// The annotations of a flag.
const noVariable, fromVariable = "credbroker.dev/no-variable", "credbroker.dev/from-variable"

var flagInText = regexp.MustCompile(`--[a-z][a-z-]*`)

func variableOf(f *pflag.Flag) string {
	return "CREDBROKER_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// NameVariables adds a line to a message for each flag in it that was set by its variable.
func NameVariables(flags *pflag.FlagSet, message string) string {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(flagInText.FindAllString(message, -1)))) {
		if f := flags.Lookup(name[2:]); f != nil && f.Annotations[fromVariable] != nil {
			message += "\n  " + name + " is set by " + variableOf(f)
		}
	}
	return message
}

// AsVariables replaces each flag in a message with its variable, for a user who can pass no flags.
func AsVariables(flags *pflag.FlagSet, message string) string {
	return flagInText.ReplaceAllStringFunc(message, func(name string) string {
		if f := flags.Lookup(name[2:]); f != nil {
			return variableOf(f)
		}
		return name
	})
}

// IgnoreEnvironment makes ApplyEnvironment leave a flag alone.
func IgnoreEnvironment(flags *pflag.FlagSet, name string) {
	flags.Lookup(name).Annotations = map[string][]string{noVariable: {"true"}}
}

// ApplyEnvironment sets each flag that the command line left alone from its CREDBROKER_ variable.
// It refuses an empty value, from either place, and a misspelt variable.
func ApplyEnvironment(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		switch {
		case f.Changed:
			errs = append(errs, refuseEmpty(f, "--"+f.Name, values(f)))
		case f.Annotations[noVariable] == nil && f.Name != "help" && f.Name != "version":
			errs = append(errs, applyVariable(flags, f))
		}
	})
	return errors.Join(errs...)
}

func applyVariable(flags *pflag.FlagSet, f *pflag.Flag) error {
	name := variableOf(f)
	value, set := os.LookupEnv(name)
	if !set {
		return refuseMisspelling(name)
	}
	// An empty list means none, which may be less than the default.
	if _, isList := f.Value.(pflag.SliceValue); value == "" && !isList {
		return refuseEmpty(f, name, nil)
	}
	if err := flags.Set(f.Name, value); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return errors.Join(refuseEmpty(f, name, values(f)), flags.SetAnnotation(f.Name, fromVariable, []string{"true"}))
}

func values(f *pflag.Flag) []string {
	if list, ok := f.Value.(pflag.SliceValue); ok {
		return list.GetSlice()
	}
	return []string{f.Value.String()}
}

func refuseEmpty(f *pflag.Flag, givenAs string, values []string) error {
	isBlank := func(value string) bool { return strings.TrimSpace(value) == "" }
	turnsListenerOff := strings.HasSuffix(f.Name, "-listen") && f.DefValue == ""
	if turnsListenerOff || slices.Contains(mayBeEmpty, f.Name) || len(values) > 0 && !slices.ContainsFunc(values, isBlank) {
		return nil
	}
	return fmt.Errorf("%s has an empty value: give it one, or leave it out to get the default", givenAs)
}

// refuseMisspelling fails for a variable that is one letter away from name. Other unknown
// variables are left alone, since Kubernetes and people's scripts set some.
func refuseMisspelling(name string) error {
	for _, entry := range os.Environ() {
		if given, _, _ := strings.Cut(entry, "="); levenshtein.ComputeDistance(given, name) == 1 {
			return fmt.Errorf("the variable %s looks misspelt: rename it to %s, or unset it", given, name)
		}
	}
	return nil
}
