package clients_test

import (
	"debug/buildinfo"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

// startDev runs `credbroker dev`, and returns the variables that it says to export.
func startDev(t *testing.T, flags ...string) []string {
	t.Helper()
	dev := testenv.Start(t, nil, testenv.Binary(t), append([]string{"dev"}, flags...)...)
	export := dev.Await(t, `(?m)^export .*CREDBROKER_BROKER=.*\n`)[0]
	return strings.Split(output(t, nil, "sh", "-c", export+"env | grep -E '^(CREDBROKER_|AWS_|AZURE_|SSL_CERT_FILE|NODE_EXTRA|PATH=)'"), "\n")
}

func TestDevsVariablesLeadToTheSimulatedClouds(t *testing.T) {
	t.Parallel()
	env := pythonEnv(startDev(t))
	testenv.WantMentions(t, output(t, env, "python", testenv.Path("examples/python/hello.py")), "Azure: a token", "assumed-role/prod")
	testenv.WantMentions(t, output(t, env, "python", "testdata/arm_call.py"), "ARM answers: 404")
}

// Behind a company's proxy, the next steps that dev prints need the company's CA to download.
func TestDevsVariablesKeepTheCAsThatWereTrustedBefore(t *testing.T) {
	forOpenSSL, forNode := brokertest.NewCertificates(t, "a.test").Client.CA, brokertest.NewCertificates(t, "b.test").Client.CA
	testenv.Binary(t) // Build it while go can still download.
	t.Setenv("SSL_CERT_FILE", forOpenSSL)
	t.Setenv("NODE_EXTRA_CA_CERTS", forNode)
	env := startDev(t)
	wants := []string{output(t, nil, "cat", forOpenSSL), output(t, nil, "cat", forNode), output(t, env, "sh", "-c", `cat "$CREDBROKER_CA"`)}
	for _, variable := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"} {
		testenv.WantMentions(t, output(t, env, "sh", "-c", `cat "$`+variable+`"`), wants...)
	}
}

// needNode skips a test that cannot run TypeScript with the example's packages.
func needNode(t *testing.T) {
	t.Helper()
	testenv.Program(t, "node")
	if _, err := os.Stat(testenv.Path("examples", "node", "node_modules")); err != nil {
		testenv.Missing(t, "examples/node/node_modules")
	}
	if output(t, nil, "node", "-p", "Boolean(process.features.typescript)") != "true" {
		testenv.Missing(t, "Node.js 22.18 or later")
	}
}

func TestTheNodeExampleWorksAgainstDev(t *testing.T) {
	t.Parallel()
	needNode(t)
	dir, env := testenv.Path("examples", "node"), startDev(t)
	// What this Node warns of, a later one refuses.
	testenv.WantMentions(t, output(t, env, "node", "--throw-deprecation", filepath.Join(dir, "src/main.ts")), "Azure: a token", "assumed-role/prod")
	testenv.WantMentions(t, output(t, env, "node", "--test", "--test-reporter=tap", filepath.Join(dir, "src/broker.test.ts")), "ok 1 - ", "# fail 0", "# skipped 0")
}

// The sh blocks run in one shell. Each line of a text block is part of what the block before it prints.
func TestTheCommandsOfTheFirstTutorial(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	startDev(t, "--dir", dir)
	page := strings.ReplaceAll(string(testenv.Must(os.ReadFile(testenv.Path("docs/tutorials/first-program.md")))), "/tmp/playground", dir)
	steps := regexp.MustCompile("(?s)```sh\n(.*?)```\n\n```text\n(.*?)```").FindAllStringSubmatch(page, -1)
	if want := strings.Count(page, "```sh"); want == 0 || len(steps) != want {
		t.Fatalf("%d of %d blocks say what they print", len(steps), want)
	}
	script := fmt.Sprintf("cd %q\nexec 2>&1\n", testenv.Path())
	for _, step := range steps {
		script += step[1] + "echo END OF STEP\n"
	}
	testenv.Program(t, "python3")
	printed := strings.Split(output(t, pythonEnv([]string{"GOPROXY=off"}), "sh", "-c", script), "END OF STEP")
	for i, step := range steps {
		testenv.WantMentions(t, printed[i], strings.Split(step[2], "\n")...)
	}
}

func TestTheWheelInstalledElsewhereGetsTokensFromDev(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	site := filepath.Join(dir, "site")
	output(t, nil, "python", "-m", "build", "--wheel", "--no-isolation", "--outdir", dir, testenv.Path("client", "python"))
	output(t, nil, "python", "-m", "pip", "install", "--disable-pip-version-check", "--no-index", "--no-deps",
		"--find-links", dir, "--target", site, "credbroker")
	_, err := os.Stat(filepath.Join(site, "credbroker", "py.typed"))
	testenv.NoError(t, err)

	got := output(t, append(startDev(t), "PYTHONPATH="+site), "python", "testdata/installed.py")
	testenv.WantMentions(t, got, "from: "+site, "azure: True", "async: True", "aws: ASIA",
		"explain: Secret/team-a/aso-credential", "refused: CREDENTIAL_NOT_FOUND")
}

func TestAModuleElsewhereGetsATokenFromDevAndLinksNoKubernetesOrCloudSDK(t *testing.T) {
	t.Parallel()
	const module = "github.com/credbroker/credbroker"
	dir := t.TempDir()
	testenv.NoError(t, os.CopyFS(dir, os.DirFS(testenv.Path("examples", "hello"))))
	// It starts from our own requirements, so that the build needs no network.
	for _, name := range []string{"go.mod", "go.sum"} {
		content, err := os.ReadFile(testenv.Path(name))
		testenv.NoError(t, err)
		testenv.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	output(t, nil, "go", "-C", dir, "mod", "edit", "-module=example.test/outside", "-require="+module+"@v0.0.0", "-replace="+module+"="+testenv.Path())

	env, binary := startDev(t), filepath.Join(dir, "outside")
	output(t, []string{"GOPROXY=off", "GOWORK=off"}, "go", "build", "-C", dir, "-o", binary, ".")
	testenv.WantMentions(t, output(t, env, binary), "Secret/team-a/aso-credential")

	info, err := buildinfo.ReadFile(binary)
	testenv.NoError(t, err)
	testenv.WantMentions(t, info.String(), "google.golang.org/grpc")
	for _, dep := range info.Deps {
		if regexp.MustCompile(`k8s\.io|github\.com/(Azure|aws)`).MatchString(dep.Path) {
			t.Errorf("it links %s", dep.Path)
		}
	}
}
