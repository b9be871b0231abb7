package daemon_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/test/internal/manual"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testenv.NoError(t, err)
	return string(content)
}

// readmeBlocks returns the README's code blocks in one language. There must be at least one.
func readmeBlocks(t *testing.T, language string) (blocks []string) {
	t.Helper()
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(read(t, testenv.Path("README.md")), -1) {
		blocks = append(blocks, match[1])
	}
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

func TestTheLoginGuidesCredentialHelperWorksAgainstDev(t *testing.T) {
	testenv.Program(t, "jq")
	p := startDev(t, t.TempDir()).run(manual.Block(t, "how-to/logins.md", "docker-credential-credbroker"))
	p.Wait(t)
	testenv.WantMentions(t, p.Stdout.String(), `"ServerURL": "example.azurecr.io"`, `"Username": "AWS"`)
}
