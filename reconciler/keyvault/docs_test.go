package keyvault

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

func TestTheDocsListEveryReasonEventAndMetric(t *testing.T) {
	var wanted []string
	for why, severity := range vault.Severities {
		wanted = append(wanted, strings.ReplaceAll(fmt.Sprintf("| `%s` | %s |", why, severity), "  ", " "))
	}
	for _, event := range eventReasons {
		wanted = append(wanted, "`"+event+"`")
	}
	startCounters()
	new(objectState).countAs(vault.Succeeded.Because(""))
	families, err := metrics.Registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	for _, family := range families {
		if strings.HasPrefix(family.GetName(), "credbroker_") {
			wanted = append(wanted, "| `"+family.GetName()+"` |")
		}
	}

	page, err := os.ReadFile(testenv.Path("docs/reference/keyvault.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range wanted {
		if !strings.Contains(string(page), text) {
			t.Errorf("the docs lack %s", text)
		}
	}
}
