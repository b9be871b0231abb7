package keyvault

import (
	"os"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
)

func TestTheReferenceListsTheEventOfEachWrite(t *testing.T) {
	page := string(testenv.Must(os.ReadFile(testenv.Path("docs/reference/keyvault.md"))))
	for _, event := range eventReasons {
		testenv.WantMentions(t, page, "`"+event+"`")
	}
}
