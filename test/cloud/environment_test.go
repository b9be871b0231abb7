package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"
	"go.yaml.in/yaml/v3"

	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	"github.com/credbroker/credbroker/internal/testenv/fixture"
)

// The test binary is also the program, so that signals, variables and exit codes are real.
func TestMain(m *testing.M) {
	if os.Getenv("BE_THE_PROGRAM") == "" {
		os.Exit(m.Run())
	}
	main()
}

// simulated is an account in the simulators, set up as settings.example.yaml says.
type simulated struct {
	*cloudsim.Cloud
	settings
}

func newSimulated(t *testing.T) simulated {
	const issuer, iam = "https://cluster.example", "arn:aws:iam::314159265358:"
	clouds := brokertest.StartClouds(t)
	cloud, endpoints := clouds.Cloud, clouds.Endpoints

	key := testenv.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	testenv.NoError(t, cloud.TrustIssuer(issuer, testenv.Must(json.Marshal(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{{Key: key.Public()}}}))))
	token := func(audiences ...string) string {
		claims := jwt.MapClaims{"iss": issuer, "sub": "pod", "aud": audiences, "exp": time.Now().Add(time.Hour).Unix()}
		return testenv.Must(jwt.NewWithClaims(jwt.SigningMethodES256, claims).SignedString(key))
	}
	cert, _ := fixture.ClientCertificate()
	certPEM, keyPEM := fixture.ClientCertificatePEM()
	s := settings{
		"azure.tenantID": uuid.NewString(), "azure.clientID": uuid.NewString(), "azure.clientSecret": rand.Text(), "azure.subscriptionID": uuid.NewString(),
		"azure.location": "West Europe", "azure.resourceGroup": "Firstgroup", "azure.otherResourceGroup": "Secondgroup", "azure.lockedResourceGroup": "Thirdgroup",
		"azure.allowPurgeProtection": "true", "azure.certificate": certPEM + keyPEM, "azure.federatedToken": token("api://AzureADTokenExchange"),
		"azure.unreachableIssuer": "https://unreachable.example", "azure.registry": strings.TrimPrefix(endpoints.ARMURL, "https://"),
		"azure.groupClientID": uuid.NewString(), "azure.groupClientSecret": rand.Text(),
		"azure.authorityHost": endpoints.EntraURL, "azure.armEndpoint": endpoints.ARMURL,

		"aws.region": "eu-west-1", "aws.accessKeyID": "AKIA" + rand.Text()[:16], "aws.secretAccessKey": rand.Text(),
		"aws.roleARN": iam + "role/path/first", "aws.chainedRoleARN": iam + "role/chained", "aws.plainRoleARN": iam + "role/plain", "aws.webRoleARN": iam + "role/web",
		"aws.webToken": token("sts.amazonaws.com"), "aws.twoAudienceToken": token("sts.amazonaws.com", "other"),
		"aws.endpoint": endpoints.STSURL, "caFile": tempFile(t, string(endpoints.CAPEM)),
	}

	subscription, pod := s["azure.subscriptionID"], cloudsim.Federation{Issuer: issuer, Subject: "pod"}
	cloud.Entra.SetApp(cloudsim.App{
		TenantID: s["azure.tenantID"], ClientID: s["azure.clientID"], Subscriptions: []string{subscription},
		Secrets: []string{s["azure.clientSecret"]}, Certificates: []*x509.Certificate{cert},
		Federations: []cloudsim.Federation{pod, {Issuer: s["azure.unreachableIssuer"], Subject: testName}},
	})
	cloud.Entra.SetApp(cloudsim.App{
		TenantID: s["azure.tenantID"], ClientID: s["azure.groupClientID"], Secrets: []string{s["azure.groupClientSecret"]},
		ResourceGroups: []string{subscription + "/" + s["azure.resourceGroup"]},
	})
	for _, name := range []string{"azure.resourceGroup", "azure.otherResourceGroup", "azure.lockedResourceGroup"} {
		cloud.ARM.AddGroup(subscription, s[name])
	}
	cloud.ARM.LockGroup(subscription, s["azure.lockedResourceGroup"], cloudsim.ReadOnly)
	cloud.ARM.SetTiming(cloudsim.Timing{Provision: 20 * time.Millisecond, Purge: 20 * time.Millisecond})

	byUser := []string{iam + "user/tester"}
	cloud.STS.SetUser(cloudsim.User{ARN: byUser[0], AccessKeyID: s["aws.accessKeyID"], SecretAccessKey: s["aws.secretAccessKey"]})
	for _, role := range []cloudsim.Role{
		{ARN: s["aws.roleARN"], Trusts: byUser, AllowTagSession: true, AllowSetSourceIdentity: true},
		{ARN: s["aws.chainedRoleARN"], Trusts: []string{s["aws.roleARN"]}, ExternalID: testName, AllowTagSession: true, AllowSetSourceIdentity: true},
		{ARN: s["aws.plainRoleARN"], Trusts: byUser},
		{ARN: s["aws.webRoleARN"], Federations: []cloudsim.Federation{pod}},
	} {
		role.MaxDuration = 2 * time.Hour
		cloud.STS.SetRole(role)
	}
	return simulated{cloud, s}
}

func (s simulated) calls() (n int) {
	return s.Entra.Count(cloudsim.Discovery, cloudsim.Any) + s.Entra.Count(cloudsim.Any, cloudsim.Any) + s.ARM.Count(cloudsim.Any, cloudsim.Any) +
		s.STS.Count(cloudsim.Any, cloudsim.Any) + s.Registries.Count(cloudsim.Any, cloudsim.Any)
}

func tempFile(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "file")
	testenv.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (s settings) file(t *testing.T) string {
	return tempFile(t, string(testenv.Must(yaml.Marshal(s))))
}

// decoy returns the URL of a server that nothing may call.
func decoy(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("the program sent %s %s%s to a decoy", r.Method, r.Host, r.URL.Path)
		w.WriteHeader(http.StatusForbidden)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type program struct {
	*exec.Cmd
	stdin          io.WriteCloser
	report, stderr testenv.Buffer
}

// start runs the program behind a decoy as its HTTP proxy, so that no call can leave loopback.
func start(t *testing.T, settingsFile string, env ...string) *program {
	p := &program{Cmd: exec.CommandContext(t.Context(), testenv.Must(os.Executable()), settingsFile)}
	proxy := decoy(t)
	p.Env = testenv.Environ(append(env, "BE_THE_PROGRAM=true", "HTTPS_PROXY="+proxy, "HTTP_PROXY="+proxy, "NO_PROXY=", "no_proxy=")...)
	p.stdin, p.Stdout, p.Stderr = testenv.Must(p.StdinPipe()), &p.report, &p.stderr
	testenv.NoError(t, p.Start())
	return p
}

// planned waits for the question, and returns the vaults that are listed before it.
func (p *program) planned(t *testing.T) []string {
	testenv.Eventually(t, func() error { return testenv.Mentions(p.stderr.String(), "Type yes") })
	return regexp.MustCompile(`cbtest-\w+`).FindAllString(p.stderr.String(), -1)
}

// answer replies to the question, and returns the report.
func (p *program) answer(t *testing.T, reply string, wantCode int) string {
	t.Helper()
	_, _ = io.WriteString(p.stdin, reply) // It may have ended without asking.
	_ = p.stdin.Close()
	_ = p.Wait()
	if code := p.ProcessState.ExitCode(); code != wantCode {
		t.Fatalf("it ended with code %d, want %d:\n%s%s", code, wantCode, &p.stderr, &p.report)
	}
	return p.report.String()
}
