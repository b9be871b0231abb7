package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
)

// releasedCRDs returns a folder with the CRDs of the last release, from the repository's history.
func releasedCRDs(t *testing.T) string {
	const release = "1be815f"
	dir := t.TempDir()
	for _, file := range testenv.Must(os.ReadDir(testenv.Path("deploy", "crds"))) {
		if filepath.Ext(file.Name()) != ".yaml" {
			continue
		}
		crd, _, code := testenv.Run(t, nil, testenv.Program(t, "git"), "-C", testenv.Path(), "show", release+":deploy/crds/"+file.Name())
		if code != 0 {
			testenv.Missing(t, "the history back to commit "+release)
		}
		testenv.NoError(t, os.WriteFile(filepath.Join(dir, file.Name()), []byte(crd), 0o600))
	}
	return dir
}

func TestTheBrokerServesOnTheReleasesCRDsAndNoticesTheNewOnes(t *testing.T) {
	t.Parallel()
	const webRole = "arn:aws:iam::222222222222:role/web"
	e := newBareEnvironment(t, ownCluster(t))
	crds := testenv.Path("deploy", "crds")
	if _, stderr, code := e.kubectl("delete", "--filename="+crds); code != 0 {
		t.Fatal(stderr)
	}
	e.InstallCRDs(t, releasedCRDs(t))

	global, ofGroup, federated, shared := e.newApp(), e.newApp(), e.newAppOfTheBroker(), e.newAppOfTheBroker()
	user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/root", AccessKeyID: "AKIAROOT000000000000", SecretAccessKey: "key"}
	e.Cloud.STS.SetUser(user)
	arn := e.newRole("222222222222", "workload", user.ARN)
	e.Cloud.STS.SetRole(cloudsim.Role{ARN: webRole, Federations: []cloudsim.Federation{e.trusting(e.a, "aws-workload")}})
	e.apply(grant("namespaces: {all: true}, azure: {allowGlobal: true}, aws: {allowSources: ['*']}"),
		azureSecret(globalSecret, global), azureSecret(secretOfA, federated), group("of-group"), azureSecret("namespace: $A, name: of-group", ofGroup),
		sharedReference("namespace: $A, name: shared", shared),
		controllerIdentity, awsSecret("namespace: $SYSTEM, name: keys", user),
		resource("AWSClusterStaticIdentity", "name: keys", "secretRef: {name: keys}, allowedNamespaces: {}"),
		role("workload", arn, "allowedNamespaces: {}, sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: keys}"),
		core("ServiceAccount", "namespace: $A, name: aws-workload"),
		resource("AWSServiceAccountIdentity", "namespace: $A, name: aws-workload", fmt.Sprintf("roleARN: %q", webRole)))
	e.allowStatus()
	b := e.serve("--azure-shared-federation="+e.a, "--write-status")

	b.serves(azure(e.b, nil), global.ClientID)
	b.serves(azure(e.a, &brokerv1.AzureTarget{Owner: groupOwner}), ofGroup.ClientID)
	b.serves(azure(e.a, nil), federated.ClientID) // This one looks for a shared identity with its client ID.
	b.serves(aws(e.a, ""), brokerSession)
	b.serves(aws(e.a, "AWSClusterStaticIdentity/keys"), user.ARN)
	b.serves(aws(e.a, "AWSClusterRoleIdentity/workload"), arn)
	b.serves(aws(e.a, "AWSServiceAccountIdentity/aws-workload"), webRole)
	e.awaitReady(grant(""), "True")
	viaShared := azure(e.a, &brokerv1.AzureTarget{CredentialFrom: new("shared")})
	b.refusesNow(viaShared, brokerv1.ReasonIdentityNotGranted)

	if _, stderr, code := e.kubectl("apply", "--server-side", "--force-conflicts", "--filename="+crds); code != 0 {
		t.Fatal(stderr)
	}
	// For some seconds after a CRD changes, open watches still drop the fields that are new.
	// So the grant is edited until one of the edits arrives whole.
	edits := 0
	testenv.Eventually(t, func() error {
		edits++
		allowing := grant(fmt.Sprintf("namespaces: {all: true}, azure: {allowIdentities: [previews], scopes: ['api://edit-%d']}, allowEntraEndpoint: true", edits))
		if err := e.TryApply(t, e.expand(sharedIdentity(shared, "allowedNamespaces: {all: true}"), allowing)); err != nil {
			return err
		}
		_, err := b.token(viaShared)
		return err
	})
}
