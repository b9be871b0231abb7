package cluster_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/kube"
)

const (
	roleKind, webKind, staticKind = "AWSClusterRoleIdentity", "AWSServiceAccountIdentity", "AWSClusterStaticIdentity"
	sharedKind, grantKind         = "AzureSharedIdentity", "CallerGrant"

	aPolicy, aPolicyARN = `inlinePolicy: '{"Statement": []}'`, "policyARNs: ['arn:aws:iam::aws:policy/ReadOnlyAccess']"
	forAll              = "allowedNamespaces: {all: true}, "
	inAll               = "namespaces: {all: true}, "
	ofTeamB             = "{selector: {matchLabels: {env: prod, team: b}}}"
	notTeamA            = "{selector: {matchLabels: {env: prod}, matchExpressions: [{key: team, operator: NotIn, values: [a]}]}}"
)

// edit is a change of an object's spec. Namespace A, of team a, would gain by each.
type edit struct{ kind, before, after string }

func session(fields string) string { return inAll + "awsSession: {" + fields + "}" }

// slips must give nothing more. Those with a null are also tried as new objects.
var slips = []edit{
	{roleKind, forAll + aPolicy, forAll + "inlinePolicy: null"},
	{roleKind, forAll + aPolicy, forAll + "inlinePolicy: ''"},
	{roleKind, forAll + aPolicy, forAll},
	{roleKind, forAll + aPolicy + ", policyARNs: []", forAll + "inlinePolicy: null, policyARNs: []"},
	{roleKind, forAll + aPolicyARN, forAll + "policyARNs: null"},
	{roleKind, forAll + "durationSeconds: 900", forAll + "durationSeconds: null"},
	{roleKind, forAll + "tags: {team: a}", forAll + "tags: null"},
	{roleKind, forAll + "tags: {team: a, env: prod}", forAll + "tags: {team: null, env: prod}"},
	{roleKind, forAll + "sourceIdentityRef: {kind: AWSClusterStaticIdentity, name: of-b}", forAll + "sourceIdentityRef: null"},
	{roleKind, "allowedNamespaces: " + ofTeamB, "allowedNamespaces: {selector: {matchLabels: {env: prod, team: null}}}"},
	{roleKind, "allowedNamespaces: " + notTeamA, "allowedNamespaces: {selector: {matchLabels: {env: prod}, matchExpressions: null}}"},
	{roleKind, "", "allowedNamespaces: {list: null}"},
	{roleKind, "", "allowedNamespaces: {}"},
	{roleKind, "allowedNamespaces: {list: [b]}", "allowedNamespaces: {list: null}"},
	{roleKind, "allowedNamespaces: {list: [b]}", "allowedNamespaces: {all: null}"},
	{webKind, aPolicy, "inlinePolicy: null"},
	{webKind, aPolicyARN, "policyARNs: null"},
	{staticKind, "secretRef: {name: keys}", "secretRef: {name: keys}, allowedNamespaces: {list: null}"},
	{staticKind, forAll + "secretRef: {name: keys, namespace: other}", forAll + "secretRef: {name: keys, namespace: null}"},
	{sharedKind, "", "allowedNamespaces: {selector: null}"},
	{grantKind, "namespaces: {all: true}, explainOnly: true", "namespaces: {all: true}, explainOnly: null"},
	{grantKind, "namespaces: {all: true}, explainOnly: true", "namespaces: {all: true}"},
	{grantKind, inAll + "loginsOnly: true", inAll},
	{grantKind, inAll + "loginsOnly: true", inAll + "loginsOnly: null"},
	{grantKind, "", inAll + "logins: {clusters: [c], stray: null, loginsOnly: true}"},
	{grantKind, session(aPolicy), inAll},
	{grantKind, session(aPolicy), inAll + "awsSession: null"},
	{grantKind, "", "namespaces: {all: true, stray: null, awsSession: {durationSeconds: 900}}"},
	{grantKind, "", inAll + "azure: {stray: null, awsSession: {durationSeconds: 900}}"},
	{grantKind, session(aPolicy), session("")},
	{grantKind, session(aPolicy), session("inlinePolicy: null")},
	{grantKind, session(aPolicy), session("inlinePolicy: ''")},
	{grantKind, session(aPolicy + ", durationSeconds: 900"), session("inlinePolicy: null, durationSeconds: 900")},
	{grantKind, session(aPolicyARN + ", durationSeconds: 900"), session("policyARNs: null, durationSeconds: 900")},
	{grantKind, session(aPolicyARN + ", durationSeconds: 900"), session("policyARNs: [], durationSeconds: 900")},
	{grantKind, session(aPolicy + ", durationSeconds: 900"), session(aPolicy + ", durationSeconds: null")},
	{grantKind, session(aPolicy + ", durationSeconds: 900"), session(aPolicy + ", durationSecnds: 900, stray: null")},
	{grantKind, "namespaces: " + ofTeamB, "namespaces: {selector: {matchLabels: {env: prod, team: null}}}"},
}

// onPurpose are the ways to say that more is meant.
var onPurpose = []edit{
	{roleKind, forAll + aPolicy, forAll + "inlinePolicy: none"},
	{roleKind, forAll + aPolicyARN, forAll + "policyARNs: []"},
	{roleKind, forAll + "durationSeconds: 900", forAll + "durationSeconds: 3600"},
	{roleKind, forAll + "tags: {team: none, env: prod}", forAll + "tags: {env: prod}"},
	{roleKind, "allowedNamespaces: {list: [b]}", "allowedNamespaces: {all: true}"},
	{roleKind, "allowedNamespaces: " + ofTeamB, "allowedNamespaces: {selector: {matchLabels: {env: prod}, matchExpressions: [{key: kubernetes.io/metadata.name, operator: Exists}]}}"},
	{grantKind, "namespaces: {all: true}, explainOnly: true", "namespaces: {all: true}, explainOnly: false"},
	{grantKind, inAll + "loginsOnly: true", inAll + "loginsOnly: false"},
	{grantKind, session(aPolicy), session("inlinePolicy: none")},
	{grantKind, session(aPolicyARN), session("policyARNs: [none]")},
	{grantKind, session("durationSeconds: 900"), session("durationSeconds: 43200")},
}

// tools write a file of manifests, and go on after an object that is refused.
var tools = map[string]func(e *environment, manifests string){
	"kubectl": func(e *environment, manifests string) {
		e.kubectl("apply", "--filename="+e.writeFile("objects.yaml", manifests))
	},
	"server-side": func(e *environment, manifests string) {
		e.kubectl("apply", "--server-side", "--filename="+e.writeFile("objects.yaml", manifests))
	},
	"helm": func(e *environment, manifests string) {
		testenv.NoError(e.t, os.MkdirAll(filepath.Join(e.dir, "chart", "templates"), 0o700))
		e.writeFile("chart/Chart.yaml", "{apiVersion: v2, name: objects, version: 1.0.0}")
		e.writeFile("chart/templates/objects.yaml", manifests)
		testenv.Run(e.t, []string{"HOME=" + e.dir}, testenv.Program(e.t, "helm"), "upgrade", "--install", "objects", filepath.Join(e.dir, "chart"),
			"--server-side=false", "--namespace="+e.system, "--kubeconfig="+kubetest.Kubeconfig(e.t, e.Config))
	},
}

// onEachVersion runs a test on the newest API server, and on the oldest that is supported.
func onEachVersion(t *testing.T, test func(t *testing.T, c *kubetest.Cluster, oldest bool)) {
	for version, cluster := range map[string]func(*testing.T) *kubetest.Cluster{"newest": sharedCluster, "oldest": oldestCluster} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			test(t, cluster(t), version == "oldest")
		})
	}
}

func manifestOf(kind, name, spec string) string {
	metadata, required := "name: "+name, map[string]string{
		roleKind: fmt.Sprintf("roleARN: %q, ", fx.RoleARN("r")), webKind: fmt.Sprintf("roleARN: %q, serviceAccountName: aws-workload, ", fx.RoleARN("r")),
		sharedKind: fmt.Sprintf("tenantID: %s, clientID: %s, ", tenant, fx.GUID(name)), grantKind: "callers: [" + name + "], aws: {}, ",
	}[kind]
	if kind == webKind {
		metadata += ", namespace: $A"
	}
	return "---\n" + resource(kind, metadata, required+spec)
}

// gets returns a function that describes what namespace A gets from an object as the cluster is
// now, or "" if it gets nothing.
func (e *environment) gets() func(kind, name string) string {
	reader := testenv.Must(kube.New(e.Config, kube.Options{}))
	stopped := make(chan error)
	go func() { stopped <- reader.Run(e.t.Context()) }()
	e.t.Cleanup(func() { <-stopped })
	testenv.NoError(e.t, reader.WaitForSync(e.t.Context()))
	r := testenv.Must(resolver.New(reader, resolver.Config{BrokerNamespace: e.system}))
	return func(kind, name string) string {
		who, target := caller, aws(e.a, kind+"/"+name)
		switch kind {
		case grantKind:
			who, target = name, aws(e.a, roleKind+"/for-all")
		case sharedKind:
			target = azure(e.a, &brokerv1.AzureTarget{CredentialFrom: &name})
		}
		p, err := r.Resolve(e.t.Context(), who, new(testenv.Must(r.Parse(target, nil))))
		if err != nil {
			return ""
		}
		if link := p.AWS(); link != nil && link.Role != nil {
			return fmt.Sprint("a session with ", link.Role.InlinePolicy, link.Role.PolicyARNs, link.Role.Tags, link.Role.DurationSeconds)
		}
		return "a token"
	}
}

func TestNoToolTurnsASlipIntoMoreAccess(t *testing.T) {
	t.Parallel()
	onEachVersion(t, func(t *testing.T, c *kubetest.Cluster, _ bool) {
		for tool, write := range tools {
			t.Run(tool, func(t *testing.T) {
				e := newBareEnvironment(t, c)
				e.Apply(t, e.expand(core("Namespace", "name: $A, labels: {env: prod, team: a}")))
				e.apply(grant("namespaces: {all: true}, azure: {allowIdentities: ['*']}, aws: {allowSources: ['*']}"), controllerIdentity,
					manifestOf(roleKind, "for-all", "allowedNamespaces: {}"), manifestOf(staticKind, "of-b", "secretRef: {name: keys}, allowedNamespaces: {list: [b]}"),
					fx.Secret("$SYSTEM", "keys", "AccessKeyID: A", "SecretAccessKey: B"))
				edits := append(slips, onPurpose...)
				var before, after, created []string
				for i, edit := range edits {
					name := fmt.Sprint("edit-", i)
					before, after = append(before, manifestOf(edit.kind, name, edit.before)), append(after, manifestOf(edit.kind, name, edit.after))
					// The API server drops a null from a new map of strings, and only kubectl leaves a trace of it.
					if strings.Contains(edit.after, "null") && (tool != "helm" || !strings.Contains(edit.after, "tags: {")) {
						created = append(created, manifestOf(edit.kind, "new-"+name, edit.after))
					}
					if edit.kind == sharedKind {
						e.apply(fx.SharedReference("$A", name, name), fx.SharedReference("$A", "new-"+name, "new-"+name))
					}
				}
				t.Cleanup(func() { e.delete(append(before, created...)...) })

				write(e, e.expand(before...))
				var had []string
				gets := e.gets()
				for i, edit := range edits {
					o := kubetest.Decode(t, e.expand(before[i]))[0]
					testenv.NoError(t, e.Client.Get(t.Context(), client.ObjectKeyFromObject(o), o))
					had = append(had, gets(edit.kind, o.GetName()))
				}
				write(e, e.expand(after...))
				if tool == "helm" { // It would stop at the first that is refused. It sends them as they are.
					for _, o := range kubetest.Decode(t, e.expand(created...)) {
						_ = e.Client.Create(t.Context(), o, client.FieldValidation("Ignore"))
					}
				} else {
					write(e, e.expand(created...))
				}

				gets = e.gets()
				for i, edit := range edits {
					got := gets(edit.kind, fmt.Sprint("edit-", i))
					if gained := got != "" && got != had[i]; gained != (i >= len(slips)) {
						t.Errorf("%s from {%s} to {%s}: had %q, and gets %q", edit.kind, edit.before, edit.after, had[i], got)
					}
					if got := gets(edit.kind, fmt.Sprint("new-edit-", i)); got != "" {
						t.Errorf("a new %s with {%s} gives %q", edit.kind, edit.after, got)
					}
				}
			})
		}
	})
}

func TestAListOfRolesBesideAWSIsRefusedUnlessItIsStored(t *testing.T) {
	t.Parallel()
	onEachVersion(t, func(t *testing.T, c *kubetest.Cluster, oldest bool) {
		e := newBareEnvironment(t, c)
		const pair = "awsRoleIdentities: [r], "
		// Before 1.30, a rule cannot tell a new object from a stored one.
		if err := e.admit(manifestOf(grantKind, "new", pair)); (err == nil) != oldest {
			t.Errorf("a new grant: %v", err)
		}
		e.apply(manifestOf(grantKind, "edited", pair+"allowSTSEndpoint: true"))
		if err := e.TryApply(t, manifestOf(grantKind, "edited", pair)); err == nil || !strings.Contains(err.Error(), "remove aws") {
			t.Errorf("an edit: %v", err)
		}
	})
}

func TestStoredObjectsKeepTheirMeaningAndCanBeDisabledAndDeleted(t *testing.T) {
	t.Parallel()
	stored := []struct {
		kind, spec string
		serves     bool
	}{
		{roleKind, "allowedNamespaces: {}", true},
		{roleKind, "allowedNamespaces: {}, policyARNs: [], tags: {}, sessionName: ''", true},
		{roleKind, "allowedNamespaces: {list: null, selector: null}", false},
		{roleKind, "allowedNamespaces: {selector: {matchLabels: {team: null, tier: 1}, matchExpressions: [{key: a, value: b}], other: c}}", false},
		{staticKind, "allowedNamespaces: {}, secretRef: {name: keys, namespace: ''}", true},
		{grantKind, "namespaces: {all: true}", true},
		{grantKind, "namespaces: {all: true}, awsRoleIdentities: [other]", true},
		// These two give nothing, and the release could not be installed on the oldest version.
		{roleKind, "allowedNamespaces: {selector: {matchLabels: [{team: a}]}}", false},
		{grantKind, "namespaces: {selector: {matchExpressions: {key: team}}}", false},
	}
	onEachVersion(t, func(t *testing.T, c *kubetest.Cluster, oldest bool) {
		e, stored := newBareEnvironment(t, c), stored
		if oldest {
			stored = stored[:len(stored)-2]
		}
		e.apply(grant("namespaces: {all: true}, aws: {allowSources: ['*']}"), controllerIdentity,
			manifestOf(roleKind, "for-all", "allowedNamespaces: {}"), fx.Secret("$SYSTEM", "keys", "AccessKeyID: A", "SecretAccessKey: B"))
		var manifests []string
		for i, row := range stored {
			manifests = append(manifests, manifestOf(row.kind, fmt.Sprint("stored-", i), row.spec))
		}
		e.Store(t, manifests)
		gets := e.gets()
		for i, o := range kubetest.Decode(t, e.expand(manifests...)) {
			if got := gets(o.GetKind(), o.GetName()); (got != "") != stored[i].serves {
				t.Errorf("{%s} gives %q", stored[i].spec, got)
			}
			stop := client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"annotations": {"credbroker.dev/disabled": "x"}}}`))
			if err := e.Client.Patch(t.Context(), o, stop); err != nil {
				t.Errorf("disabling {%s}: %v", stored[i].spec, err)
			}
			testenv.NoError(t, e.Client.Delete(t.Context(), o))
		}
	})
}
