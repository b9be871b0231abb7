package awscred_test

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/awscred"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/scripted"
)

// TestMain keeps the machine's own AWS settings from the SDK, also in the example.
func TestMain(m *testing.M) {
	env := testenv.Environ()
	os.Clearenv()
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // It was in an environment a moment ago.
	}
	os.Exit(m.Run())
}

func TestKeysAreKeptUntilRefreshAtAndStopOnARefusal(t *testing.T) {
	for name, wrap := range map[string]func(aws.CredentialsProvider) aws.CredentialsProvider{
		"alone":              func(p aws.CredentialsProvider) aws.CredentialsProvider { return p },
		"in the SDK's cache": func(p aws.CredentialsProvider) aws.CredentialsProvider { return aws.NewCredentialsCache(p) },
	} {
		testenv.InVirtualTime(t, func(t *testing.T) {
			broker, c := scripted.Start(t, scripted.Token("first", time.Hour), scripted.Token("static", 0))
			provider := wrap(awscred.New(c, scripted.AWS("team-a")))
			for _, want := range []string{"first", "first", "static"} {
				keys, err := provider.Retrieve(t.Context())
				if keys.AccessKeyID != want || keys.SecretAccessKey != "secret-"+want || keys.AccountID != scripted.AccountID {
					t.Fatalf("%s: got %+v, %v; want %s", name, keys, err, want)
				}
				time.Sleep(3 * time.Minute)
			}

			broker.Script(scripted.Fail(brokerv1.ReasonNamespaceNotAllowed, 0))
			time.Sleep(3 * time.Minute)
			_, err := provider.Retrieve(t.Context())
			if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Reason != brokerv1.ReasonNamespaceNotAllowed {
				t.Errorf("%s: got %v", name, err)
			}
		})
	}
}

func TestLoadConfigIgnoresAmbientKeysAndRegion(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "ambient")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "ambient")
	t.Setenv("AWS_REGION", "us-east-2")
	_, c := scripted.Start(t, scripted.Token("brokered", time.Hour))
	config, err := awscred.LoadConfig(t.Context(), c, scripted.AWS("team-a"))
	if err != nil {
		t.Fatal(err)
	}
	if keys, err := config.Credentials.Retrieve(t.Context()); keys.AccessKeyID != "brokered" || config.Region != scripted.Region {
		t.Errorf("got %q in %s, %v", keys.AccessKeyID, config.Region, err)
	}
}

func TestTheOtherCloudIsAnError(t *testing.T) {
	_, c := scripted.Start(t, scripted.Token("a", time.Hour))
	if _, err := awscred.New(c, scripted.Azure("team-a")).Retrieve(t.Context()); err == nil {
		t.Error("an Azure target gave keys")
	}
	if _, err := awscred.LoadConfig(t.Context(), c, scripted.Azure("team-a")); err == nil {
		t.Error("an Azure target gave a config")
	}
}

func TestAProviderKeepsToItsFirstAccount(t *testing.T) {
	testenv.InVirtualTime(t, func(t *testing.T) {
		here := scripted.Token("here", time.Hour)
		broker, c := scripted.Start(t, here)
		used, unused := awscred.New(c, scripted.AWS("team-a")), testenv.Must(awscred.LoadConfig(t.Context(), c, scripted.AWS("team-a")))
		testenv.Must(used.Retrieve(t.Context()))
		broker.Script(here.With(scripted.Elsewhere))
		time.Sleep(6 * time.Minute)
		for _, provider := range []aws.CredentialsProvider{used, used, unused.Credentials} {
			_, err := provider.Retrieve(t.Context())
			if failure, ok := errors.AsType[*client.Error](err); !ok || failure.Reason != brokerv1.ReasonIdentityChanged || !failure.Refused() {
				t.Errorf("got %v", err)
			}
		}
		broker.Script(here)
		testenv.Must(used.Retrieve(t.Context()))
	})
}
