package daemon_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

// readmeBlocks returns the README's code blocks in one language. There must be at least one.
func readmeBlocks(t *testing.T, language string) []string {
	t.Helper()
	blocks := firstGroups("(?s)```"+language+"\n(.*?)```", read(t, testenv.Path("README.md")))
	if len(blocks) == 0 {
		t.Fatalf("the README has no %s block", language)
	}
	return blocks
}

// The package test/clients builds these examples, and runs them against dev.
func TestTheCodeInTheREADMEIsPartOfAWorkingExample(t *testing.T) {
	indentation := regexp.MustCompile(`(?m)^\t+`)
	for language, path := range map[string]string{"go": "examples/hello/main.go", "python": "examples/python/hello.py"} {
		example := indentation.ReplaceAllString(read(t, testenv.Path(path)), "")
		for _, block := range readmeBlocks(t, language) {
			testenv.WantMentions(t, example, indentation.ReplaceAllString(block, ""))
		}
	}
}

func TestTheCommandsInTheREADMEPrintWhatItShows(t *testing.T) {
	d := startDev(t, t.TempDir())
	for _, block := range readmeBlocks(t, "console") {
		for _, step := range strings.Split(block, "$ ")[1:] {
			command, shown, _ := strings.Cut(step, "\n")
			p := d.run(command)
			if code := p.Wait(t); code != 0 && strings.TrimSpace(shown) == "" {
				t.Errorf("%s ended with code %d", command, code)
			}
			testenv.WantMentions(t, p.Stdout.String(), strings.Split(shown, "...\n")...)
		}
	}
}
