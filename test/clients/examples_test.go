package clients_test

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

// wantNowhere fails for each match of pattern in the files of the repository that globs name.
func wantNowhere(t *testing.T, pattern string, globs ...string) {
	t.Helper()
	for _, glob := range globs {
		paths := testenv.Must(filepath.Glob(testenv.Path(glob)))
		if len(paths) == 0 {
			t.Errorf("no file matches %s", glob)
		}
		for _, path := range paths {
			for _, match := range regexp.MustCompile(pattern).FindAll(testenv.Must(os.ReadFile(path)), -1) {
				if !bytes.Contains(match, []byte("--output=exec-credential")) { // That goes to kubectl, and not to a log.
					t.Errorf("%s has: %s", path, match)
				}
			}
		}
	}
}

func TestNoExampleOrGuidePrintsAToken(t *testing.T) {
	const asArguments, asCommand = `args: \[token\b.*|- token$`, `(^|-- )credbroker token .*`
	wantNowhere(t, "(?m)"+asArguments+"|"+asCommand, "docs/tutorials/*.md", "docs/how-to/*.md", "deploy/examples/*.yaml", "examples/*/*.yaml")
}
