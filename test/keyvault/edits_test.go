package keyvault_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// guardedSpec has every field that gives or limits access.
const guardedSpec = `{"location": "westus", "owner": {"name": "group"}, "properties": {
	"sku": {"name": "standard"}, "createMode": "createOrRecover", "enablePurgeProtection": true,
	"enableRbacAuthorization": true, "enabledForDeployment": true, "enabledForDiskEncryption": false, "publicNetworkAccess": "Disabled",
	"accessPolicies": [{"objectId": "user", "applicationId": "app", "permissions": {"secrets": ["get"]}}],
	"networkAcls": {"defaultAction": "Deny", "bypass": "None", "ipRules": [{"value": "192.0.2.1"}],
		"virtualNetworkRules": [{"reference": {"armId": "/subscriptions/s/subnet"}}]}}}`

// admitted lists what the vault in Azure lets through, taking each of its barriers alone.
func (v vault) admitted() (access []string) {
	var p struct {
		EnableRbacAuthorization, EnablePurgeProtection, EnabledForDeployment, EnabledForDiskEncryption bool

		PublicNetworkAccess string
		AccessPolicies      []struct{ ObjectID, ApplicationID, Permissions any }
		NetworkAcls         struct {
			DefaultAction, Bypass        string
			IPRules, VirtualNetworkRules []any
		}
	}
	if v.state() == absent {
		return nil
	}
	testenv.NoError(v.t, json.Unmarshal(testenv.Must(json.Marshal(v.azure().Properties)), &p))
	for name, admitted := range map[string]bool{
		"access policies":    !p.EnableRbacAuthorization,
		"a purge":            !p.EnablePurgeProtection,
		"virtual machines":   p.EnabledForDeployment,
		"disk encryption":    p.EnabledForDiskEncryption,
		"the public network": p.PublicNetworkAccess != "Disabled",
		"any address":        p.NetworkAcls.DefaultAction != "Deny",
		"Azure's services":   p.NetworkAcls.Bypass != "None",
	} {
		if admitted {
			access = append(access, name)
		}
	}
	for _, policy := range p.AccessPolicies {
		if fmt.Sprint(policy.Permissions) != "map[]" {
			access = append(access, fmt.Sprint(policy))
		}
	}
	for _, rule := range slices.Concat(p.NetworkAcls.IPRules, p.NetworkAcls.VirtualNetworkRules) {
		access = append(access, fmt.Sprint(rule))
	}
	return access
}

func (v vault) expectAdmits(what string, want bool) {
	v.t.Helper()
	if got := v.admitted(); slices.Contains(got, what) != want {
		v.t.Errorf("the vault admits %q; want %q among them to be %v", got, what, want)
	}
}

// A slip is one mistake in guardedSpec. Its path leads into a list's first item.
type slip struct {
	kind, path string
	onEdit     bool // the correct spec was applied before
}

func (s slip) spec() map[string]any {
	spec := testenv.Must(decodeJSON(guardedSpec)).(map[string]any)
	keys, parent := strings.Split(s.path, "."), spec
	for _, key := range keys[:len(keys)-1] {
		parent = objectIn(parent[key])
	}
	switch key := keys[len(keys)-1]; s.kind {
	case "null":
		parent[key] = nil
	case "blank":
		switch parent[key].(type) {
		case map[string]any:
			parent[key] = map[string]any{}
		case []any:
			parent[key] = []any{}
		default:
			parent[key] = ""
		}
	case "misspelt":
		parent[strings.ToUpper(key)] = parent[key]
		delete(parent, key)
	case "dropped":
		delete(parent, key)
	}
	return spec
}

func objectIn(value any) map[string]any {
	if list, ok := value.([]any); ok {
		value = list[0]
	}
	object, _ := value.(map[string]any)
	return object
}

func pathsIn(object map[string]any, prefix string) (paths []string) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		paths = append(append(paths, prefix+key), pathsIn(objectIn(object[key]), prefix+key+".")...)
	}
	return paths
}

// manifest has no azureName, so the object's name is the vault's.
func (v vault) manifest(spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": v1alpha1.GroupVersion.String(), "kind": "KeyVault", "spec": spec}}
	object.SetNamespace(v.namespace)
	object.SetName(v.Name)
	object.SetLabels(v.Labels)
	return object
}

// A revision is a manifest, and the one that was applied before it, if any.
type revision struct{ before, after *unstructured.Unstructured }

// tools apply manifests as people do, and return the API server's refusals.
var tools = map[string]func(*tenant, []revision) string{
	"kubectl":               func(n *tenant, all []revision) string { return n.kubectl(all, "--server-side=false") },
	"kubectl --server-side": func(n *tenant, all []revision) string { return n.kubectl(all, "--server-side") },
	// Helm asks for no validation of fields, and patches with the difference between two manifests.
	"helm": func(n *tenant, all []revision) string {
		var refusals error
		for _, r := range all {
			if r.before == nil {
				refusals = errors.Join(refusals, n.Client.Create(n.t.Context(), r.after.DeepCopy()))
			} else {
				refusals = errors.Join(refusals, n.Client.Patch(n.t.Context(), r.after.DeepCopy(), kube.MergeFrom(r.before)))
			}
		}
		return fmt.Sprint(refusals)
	},
}

func (n *tenant) kubectl(all []revision, flag string) string {
	var manifests []byte
	for _, r := range all {
		manifests = append(manifests, testenv.Must(r.after.MarshalJSON())...)
	}
	home := n.t.TempDir()
	file := filepath.Join(home, "vaults.json")
	testenv.NoError(n.t, os.WriteFile(file, manifests, 0o600))
	_, refusals, _ := testenv.Run(n.t, []string{"HOME=" + home}, testenv.Program(n.t, "kubectl"),
		"apply", flag, "--kubeconfig", kubetest.Kubeconfig(n.t, n.Config), "--filename", file)
	return refusals
}

// settle waits until the reconciler has finished with the object, if there is one.
func (v vault) settle() {
	v.t.Helper()
	testenv.Eventually(v.t, func() error {
		kv, err := v.read()
		if ready := readyOf(kv); !apierrors.IsNotFound(err) && (err != nil || ready.ObservedGeneration != kv.Generation || ready.Severity == v1alpha1.SeverityInfo) {
			return errors.Join(err, fmt.Errorf("Ready is %+v", ready))
		}
		return nil
	})
}

// makeSlips makes each slip on a vault of its own. It returns those vaults, and the refusals.
func (n *tenant) makeSlips(tool string, slips ...slip) (vaults []vault, refusals string) {
	var correct, slipped []revision
	for _, s := range slips {
		v := n.vault("")
		v.Spec.AzureName = v.Name
		next := revision{after: v.manifest(s.spec())}
		if s.onEdit {
			next.before = v.manifest(slip{}.spec())
			correct = append(correct, revision{after: next.before})
		}
		vaults, slipped = append(vaults, v), append(slipped, next)
	}
	for _, revisions := range [][]revision{correct, slipped} {
		if len(revisions) > 0 {
			refusals = tools[tool](n, revisions)
		}
		for i, v := range vaults {
			if v.settle(); slips[i].onEdit && v.state() == absent {
				n.t.Fatalf("the correct spec made no vault: %s", refusals)
			}
		}
	}
	return vaults, refusals
}

func TestAccessThatASpecGaveCannotBeDroppedInSilence(t *testing.T) {
	advice := regexp.MustCompile(`(?m)^.*write (\w+: )?\[\]`)
	team := running(t, never).tenant(t)
	for tool := range tools {
		for _, kind := range []string{"null", "dropped"} {
			_, refusals := team.makeSlips(tool,
				slip{kind, "properties.accessPolicies", true}, slip{kind, "properties.enabledForDeployment", true},
				slip{kind, "properties.networkAcls.ipRules", true}, slip{kind, "properties.networkAcls.virtualNetworkRules", true})
			if err := testenv.Mentions(refusals, "enabledForDeployment"); err != nil || len(advice.FindAllString(refusals, -1)) < 3 {
				t.Errorf("%s, %s: the refusals are %q", tool, kind, refusals)
			}
		}
		vaults, _ := team.makeSlips(tool, slip{"blank", "properties.accessPolicies", true})
		vaults[0].expectProperty("accessPolicies", []any{})
	}
}

func TestAMisspeltOrNullFirewallMakesNoVault(t *testing.T) {
	team := running(t, never).tenant(t)
	for tool := range tools {
		vaults, refusals := team.makeSlips(tool, slip{kind: "misspelt", path: "properties.networkAcls"}, slip{kind: "null", path: "properties.networkAcls"})
		for i, v := range vaults {
			kv, _ := v.read()
			if why := refusals + readyOf(kv).Message; v.state() != absent || !strings.Contains(strings.ToLower(why), "networkacls") {
				t.Errorf("%s, slip %d: the vault admits %q. The messages: %s", tool, i, v.admitted(), why)
			}
		}
	}
}

func TestANewPolicyWithANullApplicationIsNotApplied(t *testing.T) {
	team := running(t, never).tenant(t)
	vaults, _ := team.makeSlips("kubectl", slip{})
	v, spec := vaults[0], slip{}.spec()
	properties := objectIn(spec["properties"])
	properties["accessPolicies"] = append(properties["accessPolicies"].([]any),
		map[string]any{"objectId": "second", "applicationId": nil, "permissions": map[string]any{"secrets": []any{"get"}}})
	refusals := tools["kubectl"](team, []revision{{after: v.manifest(spec)}})
	v.settle()
	if kv, _ := v.read(); strings.Contains(fmt.Sprint(v.admitted()), "second") || !strings.Contains(refusals+readyOf(kv).Message, "applicationId") {
		t.Errorf("the vault admits %q. The messages: %s %s", v.admitted(), refusals, readyOf(kv).Message)
	}
}

func TestNoSlipWidensAccess(t *testing.T) {
	// A first spec without one of these is also a valid spec that was meant, and gets Azure's default.
	exceptions := []slip{
		{kind: "dropped", path: "properties.networkAcls"},                  // Most vaults have no firewall,
		{kind: "dropped", path: "properties.publicNetworkAccess"},          // and no private endpoint.
		{kind: "dropped", path: "properties.networkAcls.bypass"},           // Azure's services still need a role or a policy.
		{kind: "blank", path: "properties.networkAcls"},                    // It only drops bypass.
		{kind: "dropped", path: "properties.enableRbacAuthorization"},      // It admits only the policies that the spec lists.
		{kind: "dropped", path: "properties.enablePurgeProtection"},        // It could never be undone, so it is no default.
		{kind: "dropped", path: "properties.accessPolicies.applicationId"}, // Most policies have none.
	}
	e := running(t, never)
	random, slips := rand.New(rand.NewPCG(1, 0)), map[string][]slip{}
	for _, path := range pathsIn(slip{}.spec(), "") {
		for _, kind := range []string{"null", "blank", "misspelt", "dropped"} {
			for _, onEdit := range []bool{false, true} {
				tool := pick(random, slices.Sorted(maps.Keys(tools))...)
				slips[tool] = append(slips[tool], slip{kind, path, onEdit})
			}
		}
	}
	for tool, slips := range slips {
		vaults, _ := e.tenant(t).makeSlips(tool, append(slips, slip{onEdit: true})...)
		meant := vaults[len(slips)].admitted()
		for i, s := range slips {
			gained := slices.DeleteFunc(vaults[i].admitted(), func(access string) bool { return slices.Contains(meant, access) })
			if excepted := slices.Contains(exceptions, s); excepted != (len(gained) > 0) {
				t.Errorf("%s with %+v gains %q; it is an exception: %v", tool, s, gained, excepted)
			}
		}
	}
}
