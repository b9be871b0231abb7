package daemon_test

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/sts"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/client/awscred"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

// moto is an STS that this project did not write.
func TestMotoAcceptsTheTrustPoliciesThatExplainPrintsForAChain(t *testing.T) {
	moto := testenv.StartMoto(t)
	url, keys := moto.URL, moto.Keys

	inMoto := strings.NewReplacer(fx.Account, "123456789012", "role/wrong", "role/prod", "role/shortcut", "role/prod").Replace
	socket := socketPath(t)
	serveLocal(t, socket, []string{"AWS_ENDPOINT_URL_STS=" + url}, []string{
		fx.Namespace("a"), fx.Static("root", "{}"), fx.Secret(fx.BrokerNamespace, "root-keys", "AccessKeyID: "+keys[0], "SecretAccessKey: '"+keys[1]+"'"),
		inMoto(fx.Role("first", "Static/root", "{}")), inMoto(fx.Role("jump", "Role/first", "{}")),
		inMoto(fx.Role("prod", "Role/jump", "{}", "externalID: agreed")), inMoto(fx.Role("wrong", "Role/jump", "{}", "externalID: guessed")),
		inMoto(fx.Role("shortcut", "Role/first", "{}", "externalID: agreed")),
	})
	printed, headings, _ := testenv.Run(t, nil, testenv.Binary(t),
		"explain", "--broker=unix://"+socket, "--namespace=a", "--aws", "--identity=AWSClusterRoleIdentity/prod", "--output=trust")
	testenv.WantMentions(t, headings, "role/first", "role/jump", "role/prod")
	if strings.Contains(printed, "agreed") {
		t.Errorf("explain printed the external ID:\n%s", printed)
	}
	policies := json.NewDecoder(strings.NewReader(strings.Replace(printed, "<EXTERNAL ID>", "agreed", 1)))
	var roles []string
	for _, name := range []string{"first", "jump", "prod"} {
		var policy json.RawMessage
		testenv.NoError(t, policies.Decode(&policy))
		roles = append(roles, name+"="+string(policy))
	}
	moto.AddRoles(t, roles...)

	broker, err := client.New("unix://"+socket, client.Options{})
	testenv.NoError(t, err)
	defer broker.Close()
	whoIs := func(provider aws.CredentialsProvider) (string, error) {
		out, err := sts.New(sts.Options{Region: "us-east-1", BaseEndpoint: &url, Credentials: provider}).GetCallerIdentity(t.Context(), nil)
		if err != nil {
			return "", err
		}
		return *out.Arn, nil
	}

	provider := awscred.New(broker, fx.AWS("a", "Role/prod"))
	arn, err := whoIs(provider)
	testenv.NoError(t, err)
	testenv.WantMentions(t, arn, "assumed-role/prod/credbroker-prod")

	session, err := provider.Retrieve(t.Context())
	testenv.NoError(t, err)
	if _, err := whoIs(credentials.NewStaticCredentialsProvider(session.AccessKeyID, "forged", session.SessionToken)); err == nil {
		t.Error("moto does not check signatures, so it proves nothing")
	}
	for _, identity := range []string{"Role/wrong", "Role/shortcut"} {
		_, err = whoIs(awscred.New(broker, fx.AWS("a", identity)))
		if refused, ok := errors.AsType[*client.Error](err); !ok || refused.Reason != brokerv1.ReasonCloudRefused || !strings.Contains(refused.Message, "AccessDenied") {
			t.Errorf("%s got %v", identity, err)
		}
	}
}
