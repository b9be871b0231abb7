package cluster_test

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

const elected = "elected to write status"

// allowStatus adds the rights that --write-status needs.
func (e *environment) allowStatus() {
	e.t.Helper()
	e.allow("", readClusterKinds+serveTenants+`
- apiGroups: [credbroker.dev]
  resources: [callergrants/status, awsclustercontrolleridentities/status, awsclusterstaticidentities/status,
    awsclusterroleidentities/status, awsserviceaccountidentities/status, azuresharedidentities/status]
  verbs: [patch]`)
	e.allow(e.system, `
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [credbroker-status], verbs: [get, update]}`)
}

// stored returns the object that a manifest names, as the API server has it.
func (e *environment) stored(manifest string) *unstructured.Unstructured {
	e.t.Helper()
	o := kubetest.Decode(e.t, e.expand(manifest))[0]
	testenv.NoError(e.t, e.Client.Get(e.t.Context(), client.ObjectKeyFromObject(o), o))
	return o
}

// awaitReady waits until Ready, for the current generation, starts with want, which
// is "STATUS REASON MESSAGE".
func (e *environment) awaitReady(manifest, want string) {
	e.t.Helper()
	testenv.Eventually(e.t, func() error {
		o := e.stored(manifest)
		var typed struct {
			Status v1alpha1.Status `json:"status"`
		}
		testenv.NoError(e.t, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, &typed))
		c := meta.FindStatusCondition(typed.Status.Conditions, v1alpha1.ConditionReady)
		if c == nil || c.ObservedGeneration != o.GetGeneration() || !strings.HasPrefix(fmt.Sprint(c.Status, " ", c.Reason, " ", c.Message), want) {
			return fmt.Errorf("%s has Ready %+v, want %s", o.GetName(), c, want)
		}
		return nil
	})
}

func TestAnInvalidObjectFailsAloneWithItsReasonInReadyAndExplain(t *testing.T) {
	t.Parallel()
	const message = "AWSClusterRoleIdentity/typo is invalid: spec.allowedNamespaces.selector.matchLabel is not a field"
	e := newEnvironment(t)
	e.allowStatus()
	arn := e.newRole("222222222222", "workload", brokerRole)
	good, typo := role("good", arn, "allowedNamespaces: {}"), role("typo", arn, "allowedNamespaces: {selector: {matchLabel: {tier: gold}}}")
	webIdentity := resource("AWSServiceAccountIdentity", "namespace: $A, name: aws-workload", fmt.Sprintf("roleARN: %q", arn))
	e.apply(good, typo, webIdentity)
	b := e.serve("--write-status")

	e.awaitReady(grant(""), "True Valid")
	e.awaitReady(webIdentity, "True Valid")
	e.awaitReady(typo, "False CREDENTIAL_INVALID "+message)
	testenv.NoError(t, testenv.Mentions(b.explain(aws(e.a, "AWSClusterRoleIdentity/typo")).GetRefusal().GetMessage(), message))

	// Ready follows what an object depends on, and not only the object.
	e.awaitReady(good, "False CREDENTIAL_NOT_FOUND")
	e.apply(controllerIdentity)
	e.awaitReady(good, "True Valid")
	e.awaitReady(controllerIdentity, "True Valid")
	b.serves(aws(e.a, "AWSClusterRoleIdentity/good"), arn)

	table, _, _ := e.kubectl("get", "credbroker", "--namespace="+e.a)
	testenv.NoError(t, testenv.Mentions(table, "READY", "CREDENTIAL_INVALID", arn))
}

func TestReadyComesBackAfterAnObjectIsReplacedOrItsStatusIsLost(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.allowStatus()
	e.apply(controllerIdentity)
	e.serve("--write-status")
	e.awaitReady(controllerIdentity, "True")

	e.delete(controllerIdentity)
	e.apply(controllerIdentity)
	e.awaitReady(controllerIdentity, "True")

	testenv.NoError(t, e.Client.Status().Patch(t.Context(), e.stored(controllerIdentity), client.RawPatch(types.MergePatchType, []byte(`{"status": null}`))))
	e.awaitReady(controllerIdentity, "True")
}

func TestOneReplicaWritesStatusAndItsSuccessorRewritesNothing(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.allowStatus()
	first := e.serve("--write-status")
	e.awaitReady(grant(""), "True")
	second := e.serve("--write-status")
	// By the time that this is written, the second has had its first try at the Lease.
	e.apply(grant("namespaces: {all: true}, azure: {}"))
	e.awaitReady(grant(""), "True")
	written := e.stored(grant("")).GetResourceVersion()
	if strings.Contains(second.Stderr.String(), elected) {
		t.Error("two replicas lead")
	}

	first.Signal(syscall.SIGTERM)
	if code := first.Wait(t); code != 0 {
		t.Errorf("the leader exited with %d", code)
	}
	second.Await(t, elected)
	e.apply(controllerIdentity)
	e.awaitReady(controllerIdentity, "True") // Grants are validated before identities.
	if e.stored(grant("")).GetResourceVersion() != written {
		t.Error("a status that was right was written again")
	}
}

func TestWithCAPAsKindsOnlyOursGetAStatus(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.InstallCRDs(t, kubetest.CAPA)
	e.allowStatus()
	theirs := capaResource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {}")
	shared := resource("AzureSharedIdentity", "name: shared", "tenantID: example.com, clientID: 70000000-0000-0000-0000-000000000000")
	e.apply(theirs, controllerIdentity, shared)
	b := e.serve("--write-status", "--aws-identities=capa")

	// A second pass starts only once the first is over.
	e.awaitReady(grant(""), "True")
	e.apply(grant("explainOnly: true"))
	e.awaitReady(grant(""), "True")
	e.awaitReady(shared, "True")
	e.awaitReady(controllerIdentity, "False CREDENTIAL_INVALID AWSClusterControllerIdentity/default is ignored")
	if e.stored(theirs).Object["status"] != nil {
		t.Error("CAPA's identity has a status")
	}
	// CAPA's kinds have no status to show a write, but an attempt would be forbidden.
	if strings.Contains(b.Stderr.String(), "forbidden") {
		t.Errorf("the broker tried to write:\n%s", b.Stderr.String())
	}
}

func TestWritersThatAreForbiddenDoNotStopServing(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	app := e.newApp()
	e.apply(azureSecret(secretOfA, app))
	b := e.serve("--write-status", "--aws-create-controller-identity")
	b.Await(t, "cannot create the controller identity")
	b.Await(t, "leases.*forbidden")
	b.serves(azure(e.a, nil), app.ClientID)
}

func TestAnExistingControllerIdentityIsNotWidened(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.allow("", readClusterKinds+serveTenants+createControllerIdentity)
	e.apply(resource("AWSClusterControllerIdentity", "name: default", "allowedNamespaces: {list: [$A]}"))
	b := e.serve("--aws-create-controller-identity", "--log-level=debug")
	b.Await(t, "the controller identity exists")
	b.serves(aws(e.a, ""), brokerSession)
	b.refusesNow(aws(e.b, ""), brokerv1.ReasonNamespaceNotAllowed)
}

func TestAJumpRoleStaysASourceAfterARestartUntilThatIsLifted(t *testing.T) {
	t.Parallel()
	e := newEnvironment(t)
	e.allowStatus()
	arn := e.newRole("111111111111", "jump", brokerRole)
	jump, target := role("jump", arn, "allowedNamespaces: {all: true}"), aws(e.a, "AWSClusterRoleIdentity/jump")
	behind := role("behind", arn, "sourceIdentityRef: {kind: AWSClusterRoleIdentity, name: jump}")
	e.apply(grant("namespaces: {all: true}, aws: {}"), controllerIdentity, jump, behind)
	awaitRecorded := func(want bool) {
		testenv.Eventually(t, func() error {
			if status := fmt.Sprint(e.stored(jump).Object["status"]); strings.Contains(status, v1alpha1.ConditionJumpRole) != want {
				return fmt.Errorf("its status is %s", status)
			}
			return nil
		})
	}
	first := e.serve("--write-status")
	awaitRecorded(true)
	first.Signal(syscall.SIGTERM)
	first.Wait(t)

	e.delete(behind)
	b := e.serve("--write-status")
	b.refusesNow(target, brokerv1.ReasonIdentityNotGranted)
	e.apply(strings.Replace(jump, "name: jump", "name: jump, annotations: {credbroker.dev/jump-role: 'false'}", 1))
	b.serves(target, arn)
	awaitRecorded(false)
}
