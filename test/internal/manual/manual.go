// Package manual reads the commands and manifests out of the manual, so that tests can run them as they are printed.
package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

// Blocks returns the shell blocks of a page. Its path is relative to docs/.
func Blocks(t testing.TB, page string) []string {
	t.Helper()
	return blocksIn(t, page, "sh")
}

// Block returns the first block of a page, of shell or YAML, that contains part.
func Block(t testing.TB, page, part string) string {
	t.Helper()
	for _, block := range blocksIn(t, page, "sh|yaml") {
		if strings.Contains(block, part) {
			return block
		}
	}
	t.Fatalf("no block in docs/%s contains %q", page, part)
	return ""
}

// Manifest returns the here-document of the first block of a page that contains part.
func Manifest(t testing.TB, page, part string) string {
	t.Helper()
	_, document, found := strings.Cut(Block(t, page, part), "<<EOF\n")
	if !found {
		t.Fatalf("the block with %q in docs/%s has no here-document", part, page)
	}
	return strings.TrimSuffix(document, "EOF\n")
}

func blocksIn(t testing.TB, page, languages string) (blocks []string) {
	t.Helper()
	text, err := os.ReadFile(testenv.Path("docs", page))
	testenv.NoError(t, err)
	for _, match := range regexp.MustCompile("(?s)```(?:"+languages+")\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	return blocks
}
