package secret_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/secret"
)

func TestValueShowsItselfOnlyThroughReveal(t *testing.T) {
	const text = "hunter2"
	v := secret.New(text)
	holder := struct{ Exported, hidden secret.Value }{v, v}

	var out bytes.Buffer
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%d"} {
		fmt.Fprintf(&out, verb+verb+verb, v, holder, &holder)
	}
	slog.New(slog.NewJSONHandler(&out, nil)).Info("m", "v", v, "holder", holder)
	slog.New(slog.NewTextHandler(&out, nil)).Info("m", "v", v, "holder", holder)
	if err := json.NewEncoder(&out).Encode(holder); err != nil {
		t.Fatal(err)
	}

	if strings.Contains(out.String(), text) {
		t.Errorf("the secret was printed:\n%s", &out)
	}
	if v.Reveal() != text {
		t.Errorf("Reveal() = %q", v.Reveal())
	}
}
