// Package daemon_test runs the credbroker binary as a person would, with no cluster.
package daemon_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
)

// dev is a running "credbroker dev".
type dev struct {
	*testenv.Process
	t     *testing.T
	dir   string
	setup string // the export line
}

func startDev(t *testing.T, dir string) dev {
	t.Helper()
	p := testenv.Start(t, nil, testenv.Binary(t), "dev", "--dir", dir)
	p.Await(t, "# Ready.")
	return dev{p, t, dir, p.Await(t, `(?m)^export .*`)[0]}
}

// run starts a script in a new shell, after the export line.
func (d dev) run(script string) *testenv.Process {
	return testenv.Start(d.t, nil, "sh", "-c", d.setup+"\n"+script)
}

func (d dev) edit(file, from, to string) {
	d.t.Helper()
	path := filepath.Join(d.dir, "manifests", file)
	content, err := os.ReadFile(path)
	testenv.NoError(d.t, err)
	testenv.WantMentions(d.t, string(content), from)
	testenv.NoError(d.t, os.WriteFile(path, []byte(strings.Replace(string(content), from, to, 1)), 0o600))
}

// wantEachLine pastes the lines of a script that start with prefix, and matches what each prints.
func (d dev) wantEachLine(script, setup, prefix string, want ...string) {
	d.t.Helper()
	lines := regexp.MustCompile(`(?m)^`+prefix+` .*`).FindAllString(script, -1)
	if len(lines) != len(want) {
		d.t.Fatalf("the lines are %q", lines)
	}
	for i, line := range lines {
		p := d.run(setup + "\n" + line)
		p.Wait(d.t)
		if !regexp.MustCompile(want[i]).MatchString(p.Stdout.String()) {
			d.t.Errorf("%s\nprinted: %s%s", line, &p.Stdout, &p.Stderr)
		}
	}
}

func TestTheLinesThatDevPrintsGetEveryToken(t *testing.T) {
	d := startDev(t, filepath.Join(t.TempDir(), "it's a $folder"))
	screen, tour := d.Stdout.String(), read(t, filepath.Join(d.dir, "credbroker-sandbox", "tour.sh"))
	lines := strings.Split(regexp.MustCompile(`/\S*`+t.Name()+`.*`).ReplaceAllString(screen, "DIR"), "\n")
	if len(lines) > 24 || slices.ContainsFunc(lines, func(line string) bool { return len(line) > 100 }) {
		t.Errorf("this is more than a screen:\n%s", screen)
	}
	d.wantEachLine(screen, "", "credbroker", `Level: +namespace(?s:.*)eyJ`, `role/prod(?s:.*)ASIA`, `^REFUSED: NAMESPACE_NOT_ALLOWED`)
	d.run("exec "+regexp.MustCompile(`credbroker proxy .*`).FindString(screen)+" --http-listen 127.0.0.1:0").Await(t, "token ready")
	d.wantEachLine(tour, "", "credbroker",
		`Level: +resource\n(?s:.*)eyJ`, `resource group(?s:.*)eyJ`, `Level: +namespace(?s:.*)eyJ`, `Level: +global(?s:.*)eyJ`,
		`AzureSharedIdentity/previews(?s:.*)eyJ`, `role/prod(?s:.*)ASIA`, `Password: +eyJ`, `User name: +AWS`, `"token": "k8s-aws-v1\.`,
		`^ALLOWED`, `Grants: +platform`, `0 errors, 0 warnings`,
		`app\.crt`, `Secret/team-a/aso-credential(?s:.*)eyJ`)

	testenv.Program(t, "grpcurl")
	d.wantEachLine(tour, regexp.MustCompile(`rpc\(\) .*`).FindString(tour), "rpc", `eyJ(?s:.*)LEVEL_RESOURCE"`, `sessionToken(?s:.*)role/prod`)
	d.Signal(syscall.SIGINT)
	if d.Wait(t) != 0 {
		t.Error("Ctrl-C is no clean exit")
	}
}

func TestARestartOfDevKeepsItsPortsAndItsCA(t *testing.T) {
	dir := t.TempDir()
	state := func() string {
		return read(t, filepath.Join(dir, "credbroker-sandbox", "env.sh")) + read(t, filepath.Join(dir, "credbroker-sandbox", "ca.crt"))
	}
	first := startDev(t, dir)
	first.run(`credbroker certs --dir "$CREDBROKER_DEV" --client app=spiffe://cluster.local/ns/team-a/sa/app`).Wait(t)
	before := state()
	first.Signal(syscall.SIGTERM)
	first.Wait(t)

	startDev(t, dir)
	if after := state(); after != before {
		t.Errorf("before:\n%s\nafter:\n%s", before, after)
	}
	first.run(`credbroker whoami --cert "$CREDBROKER_DEV/app.crt" --key "$CREDBROKER_DEV/app.key"`).Await(t, `Grants: +apps`)

	// The ports are now taken, so a second process moves to others.
	startDev(t, dir).run("credbroker whoami").Await(t, `Grants: +platform`)
}

func TestDevLeavesRealKeysInItsFolderAlone(t *testing.T) {
	dir := t.TempDir()
	testenv.Run(t, nil, testenv.Binary(t), "certs", "--dir", dir, "--server", "localhost", "--client", brokertest.Caller)
	contents := func() (all string) {
		for _, name := range []string{"ca.crt", "server.crt", "server.key", "client.crt", "client.key"} {
			all += read(t, filepath.Join(dir, name))
		}
		return all
	}
	before := contents()
	startDev(t, dir)
	if contents() != before {
		t.Error("dev replaced a file that certs had written")
	}
}

func TestSavingAManifestChangesRepliesAndStreams(t *testing.T) {
	dir := t.TempDir()
	d := startDev(t, dir)
	const token = "exec credbroker token --namespace team-a --aws --identity AWSClusterRoleIdentity/prod"
	stream := d.run(token + " --watch")
	stream.Await(t, "role/prod")

	d.edit("aws.yaml", "role/prod", "role/renamed")
	stream.Await(t, "role/renamed")
	d.run(token).Await(t, "role/renamed")

	d.edit("aws.yaml", "list: [team-a]", "list: [team-b]")
	stream.Await(t, "NAMESPACE_NOT_ALLOWED")
	if stream.Wait(t) != 1 {
		t.Error("the stream ended without an error")
	}

	d.Signal(syscall.SIGTERM)
	d.Wait(t)
	startDev(t, dir).run(token).Await(t, "NAMESPACE_NOT_ALLOWED") // The edits were kept.
}

// Each comment in a block is a part of what the block prints.
func TestTheManualsGrpcurlCommands(t *testing.T) {
	testenv.Program(t, "grpcurl")
	page, err := os.ReadFile(testenv.Path("docs/how-to/plain-grpc.md"))
	testenv.NoError(t, err)
	blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(string(page), -1)
	d := startDev(t, t.TempDir())
	for _, block := range blocks[1:] {
		p := d.run(blocks[0][1] + block[1])
		p.Wait(t)
		comments := regexp.MustCompile(`(?m)^# (.*)`).FindAllStringSubmatch(block[1], -1)
		if len(comments) == 0 {
			t.Errorf("nothing is expected of %s", block[1])
		}
		for _, comment := range comments {
			testenv.WantMentions(t, p.Stdout.String()+p.Stderr.String(), comment[1])
		}
	}
}
