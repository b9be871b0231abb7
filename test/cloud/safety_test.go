package main

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// remaining returns those of the vaults that are live or deleted.
func (s simulated) remaining(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, exists := s.ARM.Vault(name)
		return !exists
	})
}

func newWithoutProtection(t *testing.T) simulated {
	s := newSimulated(t)
	s.settings["azure.allowPurgeProtection"] = "false"
	return s
}

func TestWithoutAYesNothingIsCalled(t *testing.T) {
	s := newSimulated(t)
	for _, reply := range []string{"", "\n", "no\n", "yesterday\n"} {
		p := start(t, s.file(t))
		p.answer(t, reply, 1)
		testenv.WantMentions(t, p.stderr.String(), s.settings["azure.subscriptionID"], "Firstgroup or Secondgroup", "cannot be purged", "not confirmed")
	}
	if n := s.calls(); n != 0 {
		t.Errorf("it made %d calls", n)
	}
}

func TestItWritesOnlyWhatItListedAndSaysWhatIsLeft(t *testing.T) {
	s := newSimulated(t)
	p := start(t, s.file(t))
	planned := p.planned(t)
	report := p.answer(t, "yes\n", 0)
	for _, action := range []cloudsim.Action{cloudsim.PutVault, cloudsim.DeleteVault, cloudsim.PurgeVault} {
		calls := s.ARM.Calls(action, cloudsim.Any)
		if len(calls) == 0 || slices.ContainsFunc(calls, func(c cloudsim.Call) bool { return !slices.Contains(planned, c.Identity) }) {
			t.Errorf("it listed %v, and called %v", planned, calls)
		}
	}
	left := s.remaining(planned)
	if len(left) != 1 {
		t.Fatalf("it left %v, want only the protected vault", left)
	}
	testenv.WantMentions(t, report, "Left in Azure: vault "+left[0]+" [it is deleted, and protected")
}

func TestAVaultThatItDidNotCreateIsLeftAlone(t *testing.T) {
	for name, deletedAt := range map[string]time.Time{"live": {}, "deleted": time.Now()} {
		plant := func(s simulated, names []string) {
			for _, name := range names {
				s.ARM.SetVault(cloudsim.Vault{Subscription: s.settings["azure.subscriptionID"], Group: "Firstgroup", Name: name, Location: "westeurope", DeletedAt: deletedAt})
			}
		}
		t.Run(name+" from the start", func(t *testing.T) {
			s := newSimulated(t)
			delete(s.settings, "azure.lockedResourceGroup")
			p := start(t, s.file(t))
			plant(s, p.planned(t))
			testenv.WantMentions(t, p.answer(t, "yes\n", 1), string(errNotOurs))
			if n := s.ARM.Count(cloudsim.PutVault, cloudsim.Any) + s.ARM.Count(cloudsim.DeleteVault, cloudsim.Any) + s.ARM.Count(cloudsim.PurgeVault, cloudsim.Any); n != 0 {
				t.Errorf("it wrote %d times", n)
			}
		})
		t.Run(name+" after its own write failed", func(t *testing.T) {
			s := newSimulated(t)
			p := start(t, s.file(t))
			first := p.planned(t)[0]
			s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Identity: first, Status: http.StatusConflict, Before: func() { plant(s, []string{first}) }})
			testenv.WantMentions(t, p.answer(t, "yes\n", 1), "Left in Azure: vault "+first+" ["+string(errNotOurs))
			if n := s.ARM.Count(cloudsim.DeleteVault, first) + s.ARM.Count(cloudsim.PurgeVault, first); n != 0 {
				t.Errorf("it deleted or purged %d times", n)
			}
		})
	}
}

func TestVaultsAreRemovedAfterLostRepliesAndOutages(t *testing.T) {
	s := newWithoutProtection(t)
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Applied: true, Status: http.StatusGatewayTimeout})
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.DeleteVault, Times: 3, Status: http.StatusTooManyRequests})
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PurgeVault, Times: 3, Status: http.StatusServiceUnavailable})
	p := start(t, s.file(t))
	planned := p.planned(t)
	testenv.WantMentions(t, p.answer(t, "yes\n", 1), "FAILED", "got 504 GatewayTimeout, want success")
	if left := s.remaining(planned); len(left) > 0 || s.ARM.Count(cloudsim.PurgeVault, cloudsim.Any) == 0 {
		t.Errorf("it left %v", left)
	}
}

func TestAVaultThatCannotBeRemovedFailsTheRun(t *testing.T) {
	s := newWithoutProtection(t)
	p := start(t, s.file(t))
	first := p.planned(t)[0]
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PurgeVault, Identity: first, Status: http.StatusForbidden, Code: "AuthorizationFailed"})
	testenv.WantMentions(t, p.answer(t, "yes\n", 1), " 0 failed", "Left in Azure: vault "+first+" [403 AuthorizationFailed]")
}

func TestASignalDuringACreateStillRemovesTheVault(t *testing.T) {
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP} {
		s := newSimulated(t)
		p := start(t, s.file(t))
		planned := p.planned(t)
		interrupt := func() {
			_ = p.Process.Signal(signal)
			testenv.Eventually(t, func() error { return testenv.Mentions(p.stderr.String(), "Stopping") })
		}
		s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Before: interrupt})
		s.ARM.Inject(cloudsim.Fault{Action: cloudsim.DeleteVault, Before: interrupt})
		testenv.WantMentions(t, p.answer(t, "yes\n", 1), "[interrupted]")
		if left, puts := s.remaining(planned), s.ARM.Count(cloudsim.PutVault, cloudsim.Any); len(left) > 0 || puts != 1 {
			t.Errorf("after %v it had written %d times, and left %v", signal, puts, left)
		}
	}
}

func TestTheReportHasNothingOfTheAccountWhateverTheCloudsSay(t *testing.T) {
	s := newWithoutProtection(t)
	delete(s.settings, "azure.allowPurgeProtection")
	everything := strings.Join(slices.Collect(maps.Values(s.settings)), " ")
	s.Entra.Inject(cloudsim.Fault{Times: 3, Code: "AADSTS50000", Message: everything})
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Times: 2, Code: "NoFirstgroup", Message: everything})
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PurgeVault, Code: s.settings["azure.subscriptionID"], Message: everything})
	s.STS.Inject(cloudsim.Fault{Times: 3, Code: "Account314159265358", Message: everything})
	s.STS.Inject(cloudsim.Fault{Times: 3, Garbage: true, Message: everything})
	s.Registries.Inject(cloudsim.Fault{Redirect: decoy(t)})
	p := start(t, s.file(t))
	report := p.answer(t, "yes\n", 1)
	testenv.WantMentions(t, report, "got 400 AADSTS50000, want success", "got 400, want success", "Left in Azure")
	if s.appearIn(report) || strings.Contains(report, "314159265358") || strings.Contains(report, "127.0.0.1") {
		t.Errorf("the report names the account:\n%s", report)
	}
	if secrets := (settings{"": s.settings["azure.clientSecret"], "aws": s.settings["aws.secretAccessKey"]}); secrets.appearIn(p.stderr.String()) {
		t.Errorf("stderr has a secret:\n%s", &p.stderr)
	}
}

// ambient returns what a developer's shell may hold. The credentials would work, and the endpoints are decoys.
func ambient(t *testing.T, s settings) []string {
	home, url := t.TempDir(), decoy(t)
	profile := fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\nendpoint_url = %s\n", s["aws.accessKeyID"], s["aws.secretAccessKey"], url)
	testenv.NoError(t, os.Mkdir(filepath.Join(home, ".aws"), 0o700))
	for _, name := range []string{"credentials", "config"} {
		testenv.NoError(t, os.WriteFile(filepath.Join(home, ".aws", name), []byte(profile), 0o600))
	}
	return []string{
		"HOME=" + home, "AWS_CONFIG_FILE=" + tempFile(t, profile), "AWS_SHARED_CREDENTIALS_FILE=" + tempFile(t, profile),
		"AWS_ACCESS_KEY_ID=" + s["aws.accessKeyID"], "AWS_SECRET_ACCESS_KEY=" + s["aws.secretAccessKey"], "AWS_SESSION_TOKEN=decoy", "AWS_REGION=cn-north-1",
		"AWS_ROLE_ARN=" + s["aws.webRoleARN"], "AWS_WEB_IDENTITY_TOKEN_FILE=" + tempFile(t, s["aws.webToken"]),
		"AWS_ENDPOINT_URL=" + url, "AWS_ENDPOINT_URL_STS=" + url, "AWS_CONTAINER_CREDENTIALS_FULL_URI=" + url, "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + url,
		"AZURE_TENANT_ID=" + s["azure.tenantID"], "AZURE_CLIENT_ID=" + s["azure.clientID"], "AZURE_CLIENT_SECRET=" + s["azure.clientSecret"],
		"AZURE_SUBSCRIPTION_ID=" + s["azure.subscriptionID"], "AZURE_FEDERATED_TOKEN_FILE=" + tempFile(t, s["azure.federatedToken"]),
		"AZURE_AUTHORITY_HOST=" + url, "AZURE_REGIONAL_AUTHORITY_NAME=decoy", "IDENTITY_ENDPOINT=" + url, "IDENTITY_HEADER=decoy",
	}
}

func TestTheEnvironmentNeitherChangesNorCompletesTheSettings(t *testing.T) {
	s := newSimulated(t)
	env := ambient(t, s.settings)
	delete(s.settings, "azure.clientSecret")
	delete(s.settings, "aws.secretAccessKey")
	p := start(t, s.file(t), env...)
	p.answer(t, "yes\n", 1)
	if err := testenv.Mentions(p.stderr.String(), "not enough for any case"); err != nil || s.calls() != 0 {
		t.Errorf("it made %d calls: %v", s.calls(), err)
	}

	other := newSimulated(t)
	testenv.WantMentions(t, start(t, other.file(t), env...).answer(t, "yes\n", 0), "0 failed, 0 not run")
}

func TestMakeTakesTheSettingsOnlyFromItsCommandLine(t *testing.T) {
	plan := func(env []string, args ...string) string {
		stdout, _, _ := testenv.Run(t, append(env, "MAKEFLAGS="), testenv.Program(t, "make"), append(args, "-C", testenv.Path(), "--dry-run", "test-cloud")...)
		return stdout
	}
	testenv.WantMentions(t, plan(nil, "SETTINGS=real.yaml"), "real.yaml")
	if got := plan([]string{"SETTINGS=real.yaml"}); strings.Contains(got, "real.yaml") || !strings.Contains(got, "Contract") {
		t.Errorf("make would run:\n%s", got)
	}
}

func TestABadSettingsFileIsExplainedAndNotQuoted(t *testing.T) {
	for content, want := range map[string]string{
		example:                                  "not enough for any case",
		"aws.region: x\nhunter2: x\n":            "line 2: not a setting",
		"azure:\n  clientSecret: hunter2\n":      "not a setting",
		"azure.clientSecret: [hunter2]\n":        "line 1: not a setting",
		"azure.clientSecret: *hunter2\n":         "NAME: VALUE",
		"hunter2\n":                              "NAME: VALUE",
		"aws.region: a\naws.region: hunter2\n":   "line 2: want one",
		"azure.allowPurgeProtection: no\n":       "must be true or false",
		"azure.armEndpoint: https://127.0.0.1\n": "go together",
		"\ufeffazure.cloud: hunter2\r\n":         "public, usgov or china",
		"caFile: hunter2\n":                      "PEM certificates",
	} {
		p := start(t, tempFile(t, content))
		p.answer(t, "", 1)
		if got := p.stderr.String(); !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q gave %q, want %q", content, got, want)
		}
	}
}

func TestAVaultThatMayAppearAfterAnUnclearReplyIsReported(t *testing.T) {
	s := newWithoutProtection(t)
	p := start(t, s.file(t))
	first := p.planned(t)[0]
	s.ARM.Inject(cloudsim.Fault{Action: cloudsim.PutVault, Identity: first, Status: http.StatusGatewayTimeout})
	testenv.WantMentions(t, p.answer(t, "yes\n", 1), "Left in Azure: vault "+first)
}
