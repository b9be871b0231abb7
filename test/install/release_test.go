package install_test

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"crypto/x509"
	"debug/buildinfo"
	"debug/elf"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/credbroker/credbroker/internal/testenv"
)

const module = "github.com/credbroker/credbroker"

// build runs a command that may compile everything, so it has only the test's own deadline.
func build(t *testing.T, env []string, program string, args ...string) {
	t.Helper()
	if testing.Short() {
		t.Skip("a static build takes minutes on a cold cache")
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = t.TempDir(), testenv.Environ(env...)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, output)
	}
}

// expectDevToWork runs a binary's dev in an empty folder, and pastes the first
// commands that it prints.
func expectDevToWork(t *testing.T, binary, version string) {
	t.Helper()
	t.Chdir(t.TempDir())
	testenv.NoError(t, testenv.Mentions(run(t, nil, binary, "--version"), version))
	dev := testenv.Start(t, nil, binary, "dev")
	dev.Await(t, "# Ready")
	script := dev.Await(t, `(?m)^export .*`)[0] + "\n" + dev.Await(t, `(?m)^credbroker token .*--azure.*`)[0] + "\n" + dev.Await(t, `(?m)^credbroker token .*--aws.*`)[0]
	testenv.NoError(t, testenv.Mentions(run(t, nil, testenv.Program(t, "bash"), "-ec", script), "Secret/team-a/", "AWSClusterRoleIdentity/prod"))
}

// tagged returns a bare repository of this checkout's files, with one tag, and the variables with
// which the module's URL leads to it.
func tagged(t *testing.T, tag string) (repository string, env []string) {
	t.Helper()
	git, repository := testenv.Program(t, "git"), t.TempDir()
	env = []string{"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + tempFile(t, fmt.Sprintf(
		"[user]\nname = test\nemail = test@example.test\n[url %q]\ninsteadOf = https://%s\n", "file://"+repository, module))}
	run(t, env, git, "init", "--bare", repository)
	for _, command := range []string{"add --all", "commit --quiet --message=release", "tag " + tag} {
		run(t, env, git, append([]string{"-C", testenv.Path(), "--git-dir=" + repository, "--work-tree=."}, strings.Fields(command)...)...)
	}
	return repository, env
}

// Other platforms would each compile every dependency again.
const thisPlatform = "PLATFORMS=" + runtime.GOOS + "/" + runtime.GOARCH

func TestMakeDistGivesOneReleaseInAnyCloneAndItsBinaryRunsDevElsewhere(t *testing.T) {
	helm := testenv.Program(t, "helm")
	repository, gitEnv := tagged(t, "v1.2.3")
	buildInClone := func() (dist string) {
		clone := t.TempDir()
		run(t, gitEnv, "git", "clone", "--quiet", repository, clone)
		build(t, gitEnv, testenv.Program(t, "make"), "-C", clone, "dist", thisPlatform)
		return filepath.Join(clone, "dist")
	}
	dist := buildInClone()
	binary := filepath.Join(dist, "credbroker_1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH)

	sums := readFile(t, filepath.Join(dist, "SHA256SUMS"))
	if diff := cmp.Diff(sums, readFile(t, filepath.Join(buildInClone(), "SHA256SUMS"))); diff != "" {
		t.Errorf("two clones give different files:\n%s", diff)
	}
	for _, file := range testenv.Must(filepath.Glob(filepath.Join(dist, "credbroker*"))) {
		testenv.WantMentions(t, sums, fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(readFile(t, file))), filepath.Base(file)))
	}
	sbom := readFile(t, binary+".cdx.json")
	testenv.WantMentions(t, sbom, `"CycloneDX"`, "pkg:golang/"+module+"@v1.2.3", "pkg:golang/stdlib@", "pkg:golang/google.golang.org/grpc@")
	for _, dependency := range testenv.Must(buildinfo.ReadFile(binary)).Deps {
		testenv.WantMentions(t, sbom, `"name": "`+dependency.Path+`"`, `"version": "`+dependency.Version+`"`)
	}

	rendered := manifests(run(t, helmEnv(t, os.DevNull), helm, "template", "credbroker", "--include-crds", filepath.Join(dist, "credbroker-1.2.3.tgz")))
	expectCRDs(t, rendered)
	if runtime.GOOS == "linux" {
		image := typed[appsv1.Deployment](t, rendered, "Deployment")["credbroker"].Spec.Template.Spec.Containers[0].Image
		expectImage(t, binary+".image.tar", image, readFile(t, binary))
		t.Run("and it can be published and verified", func(t *testing.T) { testPublishing(t, dist) })
	}
	expectDevToWork(t, binary, "v1.2.3")
}

func expectImage(t *testing.T, path, name, binary string) {
	t.Helper()
	archive := untar(t, strings.NewReader(readFile(t, path)))
	var index []struct {
		Config           string
		RepoTags, Layers []string
	}
	testenv.NoError(t, json.Unmarshal([]byte(archive["manifest.json"]), &index))
	var image struct {
		OS, Architecture string
		Config           struct {
			User       string
			Entrypoint []string
		}
	}
	testenv.NoError(t, json.Unmarshal([]byte(archive[index[0].Config]), &image))
	if index[0].RepoTags[0] != name || image.OS != "linux" || image.Architecture != runtime.GOARCH || image.Config.User != "65532:65532" {
		t.Errorf("the image is %+v %+v, want %s for this machine, not as root", index, image, name)
	}

	layer, err := gzip.NewReader(strings.NewReader(archive[index[0].Layers[0]]))
	testenv.NoError(t, err)
	files := untar(t, layer)
	if files[strings.TrimPrefix(image.Config.Entrypoint[0], "/")] != binary {
		t.Error("the entry point is not the release's binary")
	}
	if !x509.NewCertPool().AppendCertsFromPEM([]byte(files["etc/ssl/certs/ca-certificates.crt"])) {
		t.Error("the image trusts no CA, so it could reach no cloud")
	}
	executable, err := elf.NewFile(strings.NewReader(binary))
	testenv.NoError(t, err)
	if executable.Section(".interp") != nil {
		t.Error("the binary is not static")
	}
}

func untar(t *testing.T, r io.Reader) map[string]string {
	t.Helper()
	files := map[string]string{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		testenv.NoError(t, err)
		content, err := io.ReadAll(archive)
		testenv.NoError(t, err)
		files[header.Name] = string(content)
	}
}

func TestMakeDistDoesNotInstallTheTestPrograms(t *testing.T) {
	plan := run(t, []string{"XDG_CACHE_HOME=" + t.TempDir()}, testenv.Program(t, "make"), "-C", testenv.Path(), "--dry-run", "dist")
	testenv.WantMentions(t, plan, "helm package")
	if strings.Contains(plan, "conda-packages.txt") {
		t.Errorf("make dist would run:\n%s", plan)
	}
}

func TestMakeDistNamesABadVersion(t *testing.T) {
	_, stderr, code := testenv.Run(t, nil, testenv.Program(t, "make"), "-C", testenv.Path(), "dist", "VERSION=latest", "DIST="+t.TempDir())
	if err := testenv.Mentions(stderr, `VERSION: "latest"`); err != nil || code == 0 {
		t.Errorf("make ended with code %d: %v", code, err)
	}
}

// The module's URL leads to a local repository of this checkout's files, and the
// module cache is the only proxy, so nothing leaves the machine.
func TestGoInstallFromAGitURLGivesABinaryThatRunsDev(t *testing.T) {
	_, gitEnv := tagged(t, "v0.9.9")
	gopath := t.TempDir()
	cache := strings.TrimSpace(run(t, nil, "go", "env", "GOMODCACHE"))
	build(t, append(gitEnv,
		"GOPROXY=file://"+cache+"/cache/download", "GONOPROXY="+module, "GOSUMDB=off",
		"GOMODCACHE="+filepath.Join(gopath, "mod"), "GOBIN="+filepath.Join(gopath, "bin"),
		// As in make dist, so that the two share compiled packages.
		"CGO_ENABLED=0", "GOFLAGS=-trimpath -modcacherw",
	), "go", "install", module+"/cmd/credbroker@v0.9.9")
	expectDevToWork(t, filepath.Join(gopath, "bin", "credbroker"), "v0.9.9")
}
