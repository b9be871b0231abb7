package install_test

import (
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/test/internal/manual"
)

// testPublishing runs what the release workflow does, with a registry on loopback, and a key in
// place of the workflow's identity and the transparency log.
func testPublishing(t *testing.T, dist string) {
	testenv.Program(t, "cosign")
	registry := testenv.FreeAddress(t)
	testenv.Start(t, nil, testenv.Program(t, "crane"), "registry", "serve", "--address="+registry)
	testenv.Eventually(t, func() error { return brokertest.CheckPage(registry, "/v2/", 200) })

	// Nothing listens at the HTTP proxy, so cosign cannot leave loopback.
	term := newTerminal(t, "HTTPS_PROXY=http://"+testenv.FreeAddress(t), "COSIGN_PASSWORD=", "DIST="+dist, "REGISTRY="+registry)
	term.run(`cosign generate-key-pair
make -C "$DIST/.." publish ` + thisPlatform + ` HELM_PUSH_FLAGS=--plain-http \
  COSIGN_FLAGS="--key $PWD/cosign.key --use-signing-config=false --tlog-upload=false"`)

	withKey := "--key " + filepath.Join(term.dir, "cosign.pub") + " --insecure-ignore-tlog"
	term.run(`crane manifest "$REGISTRY/credbroker:1.2.3"`, `"architecture":"`+runtime.GOARCH+`"`)
	term.run(`helm show chart --plain-http "oci://$REGISTRY/charts/credbroker" --version 1.2.3`, "appVersion: 1.2.3")
	term.run(`for name in credbroker charts/credbroker; do cosign verify ` + withKey + ` "$REGISTRY/$name:1.2.3"; done`)

	verify := `cd "$DIST"; ` + regexp.MustCompile(`--certificate-identity .*\n.*`).
		ReplaceAllString(manual.Block(t, "how-to/install.md", "cosign verify-blob"), withKey)
	term.run(verify, "credbroker-1.2.3.tgz: OK")
	sums := filepath.Join(dist, "SHA256SUMS")
	testenv.NoError(t, os.WriteFile(sums, []byte(readFile(t, sums)+"\n"), 0o600))
	if _, _, code := testenv.Run(t, term.env, "bash", "-ec", verify); code == 0 {
		t.Error("an edited SHA256SUMS passes")
	}
}
