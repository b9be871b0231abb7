package compat

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

func TestCommandsAndFlagsStayCompatible(t *testing.T) {
	var features []string
	for queue := [][]string{nil}; len(queue) > 0; queue = queue[1:] {
		args := queue[0]
		help := output(t, nil, testenv.Binary(t), slices.Concat(args, []string{"--help"})...)
		features = append(features, describeCommand(strings.Join(append([]string{"credbroker"}, args...), " "), help)...)
		for _, line := range section(help, "Available Commands:") {
			queue = append(queue, slices.Concat(args, strings.Fields(line)[:1]))
		}
	}
	changeFrom(t, "testdata/commands.txt", features).verify(t)
}

var (
	flagLine = regexp.MustCompile(`^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))?  +(.*)$`)
	// "(default: ...)", with a colon, is prose about a flag whose default is empty.
	flagDefault = regexp.MustCompile(`\((default .*)\)$`)
	flagChoices = regexp.MustCompile(`^one of ([\w, -]*\w)`)
)

// describeCommand reads a command's help. A flag's type is the word after its name.
func describeCommand(command, help string) []string {
	features := []string{command + ": command"}
	for _, line := range append(section(help, "Flags:"), section(help, "Global Flags:")...) {
		match := flagLine.FindStringSubmatch(line)
		if match == nil {
			continue // The rest of a long description.
		}
		subject, shorthand, kind, usage := command+" "+match[2]+": ", match[1], cmp.Or(match[3], "bool"), match[4]
		if value := flagDefault.FindStringSubmatch(usage); value != nil {
			kind += ", " + value[1]
		}
		features = append(features, subject+kind)
		if shorthand != "" {
			features = append(features, subject+"shorthand "+shorthand)
		}
		if choices := flagChoices.FindStringSubmatch(usage); choices != nil {
			for choice := range strings.SplitSeq(choices[1], ", ") {
				features = append(features, subject+"accepts "+choice)
			}
		}
	}
	return features
}

func section(help, heading string) []string {
	_, rest, _ := strings.Cut(help, "\n"+heading+"\n")
	body, _, _ := strings.Cut(rest, "\n\n")
	return lines(body)
}

const helpSample = `Print a token

Flags:
  -o, --output format      one of text, json (default text)
      --region string      the region (default: the pod's)
      --timeout duration   how long to wait (default 15s)
      --watch              keep running
`

func TestFlagEditsAreClassified(t *testing.T) {
	describe := func(_ *testing.T, help string) []string { return describeCommand("token", help) }
	tryEdits(t, describe, helpSample, []edit{
		{"new wording", "the region (default: the pod's)", "where (default: nearby)", compatible},
		{"new flag", "keep running\n", "keep running\n      --quiet   say less\n", compatible},
		{"new shorthand", "    --watch", "-w, --watch", compatible},
		{"new choice", "text, json", "text, env, json", compatible},
		{"removed choice", "text, json", "text", breaking},
		{"renamed flag", "--watch", "--follow", breaking},
		{"removed shorthand", "-o, ", "    ", breaking},
		{"changed type", "--watch ", "--watch int ", breaking},
		{"changed default", "15s", "30s", breaking},
		{"default where there was none", "keep running", "keep running (default true)", breaking},
	})
}
