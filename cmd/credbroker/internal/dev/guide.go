package dev

import (
	"bytes"
	"embed"
	"encoding/pem"
	"io"
	"os"
	"strings"
	"text/template"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/internal/text"
)

// Each template is a shell script, so that any part of it can be pasted.
//
//go:embed templates
var templateFiles embed.FS

// guide holds the values in the templates.
type guide struct {
	*sandbox.Sandbox
	Client   client.Options
	Dir, Bin string
}

// print writes env.sh, its CA bundle and tour.sh to the sandbox's folder, and the first screen to w.
func (g guide) print(w io.Writer) error {
	// The user's own CAs stay, or go, pip and npm could not download behind a company's proxy.
	bundle := joinBundles(g.Client.CAFile, os.Getenv("SSL_CERT_FILE"), os.Getenv("NODE_EXTRA_CA_CERTS"))
	if err := os.WriteFile(g.Path("bundle.crt"), bundle, 0o600); err != nil {
		return err
	}
	functions := template.FuncMap{"quote": output.ShellLiteral, "printable": text.Printable}
	templates, err := template.New("").Funcs(functions).ParseFS(templateFiles, "templates/*")
	if err != nil {
		return err
	}
	for _, name := range []string{"env.sh", "tour.sh"} {
		var script strings.Builder
		if err := templates.ExecuteTemplate(&script, name+".tmpl", g); err != nil {
			return err
		}
		if err := os.WriteFile(g.Path(name), []byte(script.String()), 0o600); err != nil {
			return err
		}
	}
	return templates.ExecuteTemplate(w, "screen.tmpl", g)
}

// joinBundles returns each certificate in the files once, since one of them can be the last result.
func joinBundles(paths ...string) []byte {
	var joined []byte
	for _, path := range paths {
		content, _ := os.ReadFile(path) // A variable may be unset, or name a file that is gone.
		for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
			certificate := pem.EncodeToMemory(block)
			if block.Type == "CERTIFICATE" && !bytes.Contains(joined, certificate) {
				joined = append(joined, certificate...)
			}
		}
	}
	return joined
}
