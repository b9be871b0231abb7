package output

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/text"
)

func FuzzAnExportedValueStaysText(f *testing.F) {
	var everyByte []byte
	for c := range 255 {
		everyByte = append(everyByte, byte(c+1))
	}
	for _, seed := range []string{
		"", "plain", "it's", `'\''`, "$(echo ran)", "`echo ran`", "$HOME ~ * !! %s", `a\`, "line\n\n", "\r\x1b[2J", "é\u202e", "a\x00b", string(everyByte),
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, value string) {
		var script strings.Builder
		err := PrintExports(&script, []Variable{{"VALUE", value}})
		if strings.Contains(value, "\x00") {
			if err == nil || script.Len() > 0 {
				t.Fatalf("a NUL gave %q, %v", script.String(), err)
			}
			return
		}
		if line := strings.ReplaceAll(script.String(), "\n", ""); err != nil || text.Printable(line) != line {
			t.Fatalf("got %q, %v", script.String(), err)
		}
		for _, shell := range []string{"sh", "bash"} {
			cmd := exec.Command(testenv.Program(t, shell))
			// With no PATH, a value that escaped its quotes would find nothing to run.
			cmd.Env, cmd.Dir = []string{"PATH=/nonexistent", "VALUE=stale"}, t.TempDir()
			cmd.Stdin = strings.NewReader(script.String() + `printf %s "$VALUE"`)
			if got, err := cmd.CombinedOutput(); err != nil || string(got) != value {
				t.Errorf("%s read %q as %q, %v", shell, script.String(), got, err)
			}
		}
	})
}
