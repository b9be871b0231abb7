package cluster_test

import (
	"os"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apiextensions "k8s.io/apiextensions-apiserver/pkg/client/clientset/clientset/typed/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/test/internal/manual"
)

const (
	labelClusterctl    = "clusterctl.cluster.x-k8s.io"
	labelMove          = labelClusterctl + "/move"
	labelMoveHierarchy = labelClusterctl + "/move-hierarchy"

	providerNamespace = "capa-system"
)

func TestTheClusterAPIExampleServesTheSameAccountsAfterAMove(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "kubectl")
	from, to := newBareEnvironment(t, sharedCluster(t)), newBareEnvironment(t, kubetest.Start(t))
	roles := map[string]string{
		"AWSClusterRoleIdentity/fleet-staging":    "arn:aws:iam::222222222222:role/cluster-api",
		"AWSClusterRoleIdentity/fleet-production": "arn:aws:iam::333333333333:role/cluster-api",
	}
	for _, e := range []*environment{from, to} {
		e.Apply(t, core("Namespace", "name: "+providerNamespace))
		user := cloudsim.User{ARN: "arn:aws:iam::111111111111:user/bootstrap", AccessKeyID: "AKIAFLEETEXAMPLE0000", SecretAccessKey: "replace-with-the-secret-access-key"}
		e.Cloud.STS.SetUser(user)
		jump := e.newRole("111111111111", "fleet-jump", user.ARN)
		for _, arn := range roles {
			e.Cloud.STS.SetRole(cloudsim.Role{ARN: arn, Trusts: []string{jump}})
		}
	}
	example, err := os.ReadFile(testenv.Path("deploy", "examples", "cluster-api.yaml"))
	testenv.NoError(t, err)
	from.apply(string(example))
	from.allowStatus()
	before := from.serve("--write-status")
	from.awaitReady(resource("AWSClusterRoleIdentity", "name: fleet-staging", ""), "True")

	to.Apply(t, core("Namespace", "name: fleet"))
	_, _, code := testenv.Run(t, []string{"KUBECONFIG=" + kubetest.Kubeconfig(t, from.Config), "KUBECACHEDIR=" + t.TempDir()},
		testenv.Program(t, "bash"), "-ec", manual.Block(t, "how-to/migrating.md", "ownerReferences"))
	if code != 0 {
		t.Fatalf("the manual's command ended with code %d", code)
	}
	from.move("fleet", to)

	after, left := to.serve(), from.serve()
	for identity, arn := range roles {
		target := aws("fleet", identity)
		target.GetAws().AccountId = before.serves(target, arn).GetIdentity().GetAccountId()
		after.serves(target, arn)
		left.serves(target, arn)
		target.GetAws().AccountId = "999999999999"
		after.refusesNow(target, brokerv1.ReasonAccountMismatch)
	}
	after.refusesNow(aws("fleet", "AWSClusterRoleIdentity/fleet-jump"), brokerv1.ReasonIdentityNotGranted)
}

// move does what clusterctl move does: it copies objects, owners first, and then deletes them
// from the source. Only cluster-scoped objects, and what they own, stay there.
func (e *environment) move(namespace string, to *environment) {
	t := e.t
	t.Helper()
	newUIDs, clusterScoped := map[types.UID]types.UID{}, map[types.UID]bool{}
	for _, o := range e.movable(namespace) {
		clusterScoped[o.GetUID()] = o.GetNamespace() == ""
		stays, owners := clusterScoped[o.GetUID()], o.GetOwnerReferences()
		for i, owner := range owners {
			stays = stays || clusterScoped[owner.UID]
			owners[i].UID = newUIDs[owner.UID]
		}
		copied := o.DeepCopy()
		copied.SetUID("")
		copied.SetResourceVersion("")
		copied.SetManagedFields(nil)
		copied.SetOwnerReferences(owners)
		delete(copied.Object, "status")
		testenv.NoError(t, to.Client.Create(t.Context(), copied))
		newUIDs[o.GetUID()] = copied.GetUID()
		if !stays {
			testenv.NoError(t, e.Client.Delete(t.Context(), &o))
		}
	}
}

// movable returns what clusterctl would move with a namespace that holds no Cluster: every
// object of a kind whose CRD has both its labels, and then the Secrets, from that namespace
// or a provider's, that have the move label or are owned by one of those objects.
func (e *environment) movable(namespace string) (objects []unstructured.Unstructured) {
	e.t.Helper()
	list := func(kind schema.GroupVersionKind, namespace string) []unstructured.Unstructured {
		var list unstructured.UnstructuredList
		list.SetGroupVersionKind(kind)
		testenv.NoError(e.t, e.Client.List(e.t.Context(), &list, client.InNamespace(namespace)))
		return list.Items
	}
	crds, err := apiextensions.NewForConfigOrDie(e.Config).CustomResourceDefinitions().
		List(e.t.Context(), metav1.ListOptions{LabelSelector: labelClusterctl + "," + labelMoveHierarchy})
	testenv.NoError(e.t, err)
	for _, crd := range crds.Items {
		kind := schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind}
		objects = append(objects, list(kind, namespace)...) // A cluster-scoped kind ignores the namespace.
	}

	isMoved := func(owner metav1.OwnerReference) bool {
		return slices.ContainsFunc(objects, func(o unstructured.Unstructured) bool { return o.GetUID() == owner.UID })
	}
	secrets := corev1.SchemeGroupVersion.WithKind("Secret")
	for _, secret := range slices.Concat(list(secrets, namespace), list(secrets, providerNamespace)) {
		if _, labelled := secret.GetLabels()[labelMove]; labelled || slices.ContainsFunc(secret.GetOwnerReferences(), isMoved) {
			objects = append(objects, secret)
		}
	}
	return objects
}
