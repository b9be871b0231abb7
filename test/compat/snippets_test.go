package compat

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/keyvault/armkeyvault/v2"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/awscred"
	"github.com/credbroker/credbroker/client/azurecred"
	"github.com/credbroker/credbroker/client/kit"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/reconciler/keyvault"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/servertest"
)

// This file and testdata/snippets.py use what the manual shows, in its words. A line that was
// released changes only with an upgrade step in CHANGELOG.md.

func TestEachLineOfCodeInTheManualIsInAProgramHere(t *testing.T) {
	programs := read(t, "snippets_test.go") + read(t, "testdata/snippets.py")
	for _, dir := range []string{releasedExamples + "hello", releasedExamples + "awscluster"} {
		for _, source := range readTree(t, dir, ".go") {
			programs += source
		}
	}
	// Spacing and comments may differ. The example controller calls its error "refusal".
	ignored := regexp.MustCompile(`[ \t]*(//|#) .*|…|[ \t]+`)
	programs = ignored.ReplaceAllString(programs+strings.ReplaceAll(programs, "refusal", "err"), "")

	blocks := regexp.MustCompile("(?s)```(?:go|python)\n(.*?)```").FindAllStringSubmatch(manualText(t), -1)
	if len(blocks) == 0 {
		t.Fatal("the manual has no code")
	}
	for _, block := range blocks {
		for _, line := range lines(block[1]) {
			if !strings.Contains(programs, ignored.ReplaceAllString(line, "")) {
				t.Errorf("add to snippets_test.go or testdata/snippets.py: %s", line)
			}
		}
	}
}

func startServerTest(t *testing.T) *servertest.Broker {
	t.Helper()
	manifests := read(t, "testdata/snippets.yaml")
	broker := servertest.Start(t, manifests)
	t.Setenv("AWS_ENDPOINT_URL", broker.STSEndpoint)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	return broker
}

func TestTheManualsPythonRuns(t *testing.T) {
	broker := startServerTest(t)
	options := testenv.Must(broker.ClientOptions("python.example"))
	dir := writeTree(t, t.TempDir(), map[string]string{
		"ca.crt": read(t, options.CAFile), "client.crt": read(t, options.CertFile), "client.key": read(t, options.KeyFile),
		"snippets.py": strings.ReplaceAll(read(t, "testdata/snippets.py"), "localhost:8443", broker.Address),
	})
	testenv.WantMentions(t, runPython(t, []string{
		"CREDBROKER_BROKER=" + broker.Address, "CREDBROKER_CA=" + options.CAFile,
		"CREDBROKER_CERT=" + options.CertFile, "CREDBROKER_KEY=" + options.KeyFile,
		"AWS_ENDPOINT_URL=" + broker.STSEndpoint,
	}, filepath.Join(dir, "snippets.py")), "c0000000-0000-0000-0000-000000000002", "assumed-role/prod/", "the end")
}

func TestTheManualsGoPutsTheAzureSDKOnTheBroker(t *testing.T) {
	ctx, broker := t.Context(), startServerTest(t).Client
	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}

	config, err := broker.ClientConfig(ctx, target)
	testenv.NoError(t, err)
	vaults, err := armkeyvault.NewVaultsClient(config.GetIdentity().GetSubscriptionId(),
		azurecred.New(broker, target), azurecred.ClientOptions(config))
	if vaults == nil || config.GetIdentity().GetSubscriptionId() != "10000000-0000-0000-0000-000000000001" {
		t.Errorf("the configuration is %v, and the SDK says %v", config, err)
	}

	token := testenv.Must(broker.Token(ctx, target, nil))
	for watched, err := range broker.Watch(ctx, target, nil) {
		if err != nil || watched.Reveal().GetAzure().GetAccessToken() != token.Reveal().GetAzure().GetAccessToken() {
			t.Errorf("Watch gives %v and %v, want %v", watched, err, token)
		}
		break
	}
	testenv.WantMentions(t, fmt.Sprint(broker.Explain(ctx, &brokerv1.ExplainRequest{Target: target})), "Secret/team-a/aso-credential")
	testenv.WantMentions(t, fmt.Sprint(broker.WhoAmI(ctx)), "servertest")
}

func TestTheManualsGoPutsTheAWSSDKOnTheBroker(t *testing.T) {
	ctx, broker := t.Context(), startServerTest(t).Client
	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{
		IdentityRef: &brokerv1.IdentityRef{Kind: "AWSClusterRoleIdentity", Name: "prod"},
	}}}

	cfg, err := awscred.LoadConfig(ctx, broker, target)
	testenv.NoError(t, err)
	// The SDK's s3 package is not a dependency, so its constructor is stood in for.
	s3 := struct {
		NewFromConfig func(aws.Config, ...func(*sts.Options)) *sts.Client
	}{sts.NewFromConfig}
	buckets := s3.NewFromConfig(cfg)
	testenv.WantMentions(t, *testenv.Must(buckets.GetCallerIdentity(ctx, nil)).Arn, "assumed-role/prod/")
	testenv.WantMentions(t, testenv.Must(awscred.New(broker, target).Retrieve(ctx)).AccessKeyID, "ASIA")
}

func TestTheManualsGoGetsALogin(t *testing.T) {
	server := startServerTest(t)
	ctx, broker := t.Context(), testenv.Must(client.New(server.Address, testenv.Must(server.ClientOptions("logins.example"))))
	defer broker.Close()
	target := &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{
		IdentityRef: &brokerv1.IdentityRef{Kind: "AWSClusterRoleIdentity", Name: "prod"},
	}}}

	token, err := broker.Token(ctx, target, client.DatabaseLogin("team-a@orders.abc123.eu-west-1.rds.amazonaws.com:5432"))
	testenv.NoError(t, err)
	password := token.Reveal().GetLogin().GetPassword()
	testenv.WantMentions(t, password, "DBUser=team-a")
}

func TestTheManualsGoTellsARefusalFromAnOutage(t *testing.T) {
	broker := startServerTest(t)
	outcome := func(c *client.Client) (said string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := c.Token(ctx, &brokerv1.Target{Namespace: "team-a", Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}, nil)
		if failure, ok := errors.AsType[*client.Error](err); ok {
			if failure.Refused() {
				said = fmt.Sprintln("refused", failure.Reason, failure.Message)
			} else {
				said = fmt.Sprintln("again", failure.Reason, failure.RetryAfter)
			}
		}
		return said
	}
	stranger := testenv.Must(client.New(broker.Address, testenv.Must(broker.ClientOptions("stranger.example"))))
	defer stranger.Close()
	testenv.NoError(t, errors.Join(broker.Stop(), broker.Restart()))
	testenv.WantMentions(t, outcome(stranger), "refused CALLER_NOT_GRANTED")

	restore := broker.FailClouds()
	testenv.WantMentions(t, outcome(broker.Client), "again CLOUD_UNAVAILABLE")
	restore()
	testenv.NoError(t, broker.Apply("{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}"))
	testenv.WantMentions(t, outcome(broker.Client), "refused CREDENTIAL_NOT_FOUND")
}

type reconciler struct {
	kit  *kit.Kit
	base aws.Config
}

func (r *reconciler) reconcileAzure(ctx context.Context, object *corev1.ConfigMap) (ctrl.Result, error) {
	azure, err := r.kit.Azure(ctx, object)
	if ready, fromBroker := kit.NotReady(err); fromBroker {
		return ctrl.Result{RequeueAfter: kit.RetryAfter(err)}, errors.New(ready.Reason)
	} else if err != nil {
		return ctrl.Result{}, err
	}
	vaults, err := armkeyvault.NewVaultsClient(azure.SubscriptionID, azure.Credential, azure.Options)
	_ = vaults
	return ctrl.Result{}, err
}

func TestTheManualsKitGivesAnObjectItsCredentials(t *testing.T) {
	ctx, cluster, broker := t.Context(), kubetest.Shared(t), startServerTest(t)
	cluster.Apply(t, "{apiVersion: v1, kind: Namespace, metadata: {name: team-a}}")
	object := corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", GenerateName: "own-"}}
	testenv.NoError(t, cluster.Client.Create(ctx, &object))
	r := &reconciler{kit.New(broker.Client, cluster.Client, nil), aws.Config{BaseEndpoint: &broker.STSEndpoint}}

	credential, err := r.kit.AWS(ctx, &object, kit.AWSSpec{Region: "eu-west-1", IdentityRef: &brokerv1.IdentityRef{Kind: "AWSClusterRoleIdentity", Name: "prod"}})
	testenv.NoError(t, err)
	caller, err := sts.NewFromConfig(credential.Config(r.base)).GetCallerIdentity(ctx, nil)
	testenv.NoError(t, err)
	testenv.WantMentions(t, *caller.Arn, "assumed-role/prod/")

	azure, err := r.kit.Azure(ctx, &object)
	testenv.NoError(t, err)
	testenv.WantMentions(t, object.Annotations["serviceoperator.azure.com/subscription"], azure.SubscriptionID, "10000000-")
	testenv.Must(r.kit.AzureOwnedBy(ctx, &object, nil))
	testenv.NoError(t, r.kit.ForgetSubscription(ctx, &object))

	object.Annotations["serviceoperator.azure.com/credential-from"] = "absent"
	testenv.WantMentions(t, fmt.Sprint(r.reconcileAzure(ctx, &object)), "SecretNotFound")
}

// This names a cluster's files and hosts, so it is only compiled.
var _ = func(t *testing.T, mgr ctrl.Manager, r *reconciler, ca, token, manifests string) {
	{
		broker, err := client.New("credbroker-headless.credbroker-system.svc:8443", client.Options{
			CAFile:          "/etc/credbroker/ca.crt",
			EnrollTokenFile: "/etc/credbroker/token",
			Logger:          slog.Default(),
		})
		testenv.NoError(t, errors.Join(err, keyvault.Setup(mgr, broker, keyvault.Options{ClusterName: "a", SyncPeriod: time.Minute})))
		testenv.Must(keyvault.NewManager(mgr.GetConfig(), ctrl.Options{}))
	}
	{
		broker, err := client.New("credbroker-headless.credbroker-system.svc:8443", client.Options{CAFile: ca, EnrollTokenFile: token})
		testenv.NoError(t, err)
		r.kit = kit.New(broker, mgr.GetClient(), mgr.GetEventRecorder("awscluster"))
		_ = client.Options{EnrollAddress: "", ServerName: "", DialOptions: nil}
	}
	broker := servertest.StartWithOptions(t, manifests, servertest.Options{Policy: resolver.Config{}, Kinds: resolver.Kinds{}})
	NewReconciler := func(*client.Client) any { return nil }
	reconciler := NewReconciler(broker.Client)
	_ = reconciler
}
