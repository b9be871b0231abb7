package folder

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"sigs.k8s.io/yaml"

	"github.com/credbroker/credbroker/api/brokerv1"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

var cleanDocuments = []string{
	fx.GrantAll(), fx.AzureSecret("a", fx.NamespaceSecret, "a"), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"),
	fx.Static("root", "{list: [a]}"), fx.Keys("root", "root"), fx.Role("r", "Static/root", "{list: [a]}", `externalID: "0012345678901234567890"`, "durationSeconds: 900"),
}

var clean = fx.Join(cleanDocuments...)

func resolve(t *testing.T, reader *Reader, target *brokerv1.Target) (*plan.Plan, error) {
	t.Helper()
	r, err := resolver.New(reader, resolver.Config{})
	if err != nil {
		t.Fatal(err)
	}
	req, err := r.Parse(target, nil)
	if err != nil {
		t.Fatal(err)
	}
	return r.Resolve(t.Context(), fx.Caller, &req)
}

// meaning returns the keys of the plans that a folder gives, which cover all that
// would be sent to a cloud.
func meaning(t *testing.T, dir string) [2]plan.Key {
	t.Helper()
	reader, err := Open([]string{dir}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	azure, err := resolve(t, reader, fx.Azure("a", nil))
	if err != nil {
		t.Fatal(err)
	}
	aws, err := resolve(t, reader, fx.AWS("a", "Role/r"))
	if err != nil {
		t.Fatal(err)
	}
	return [2]plan.Key{keyInAnyLife(*azure.Azure()), chainKeyInAnyLife(*aws.AWS())}
}

// Each Reader gives its objects lives of their own.
func keyInAnyLife(c plan.Azure) plan.Key {
	c.SourceLife, c.Life, c.NamespaceLife = 0, 0, 0
	return c.Key()
}

func chainKeyInAnyLife(c plan.AWS) plan.Key {
	for link := &c; link != nil; link = link.Parent {
		link.SourceLife, link.Life, link.NamespaceLife = 0, 0, 0
		if link.Parent != nil {
			link.Parent = new(*link.Parent)
		}
	}
	return c.Key()
}

func folderOf(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, content := range files {
		path := filepath.Join(dir, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, isLink := strings.CutPrefix(content, "-> "); err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func savedForms() map[string]string {
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(edit("\n", "\r\n"))
		return text
	}
	var objects []string
	for _, document := range cleanDocuments {
		data, _ := yaml.YAMLToJSON([]byte(document))
		objects = append(objects, string(data))
	}
	asList := `{"apiVersion": "v1", "kind": "List", "items": [` + strings.Join(objects, ",") + `]}`
	listAsYAML, _ := yaml.JSONToYAML([]byte(asList))
	const secretLine = "  AZURE_CLIENT_SECRET: PLANTED-secret-of-a"

	return map[string]string{
		"CRLF":                   edit("\n", "\r\n"),
		"a byte order mark":      "\ufeff" + clean,
		"joined files' marks":    edit("---\n", "---\n\ufeff"),
		"UTF-16 from PowerShell": utf16(unicode.LittleEndian),
		"big-endian UTF-16":      utf16(unicode.BigEndian),
		"no final newline":       strings.TrimSpace(clean),
		"comments":               "# Who: the platform team\n" + edit("\n", " # why\n"),
		"empty documents":        "---\n" + edit("---\n", "---\n# nothing\n---\n\n---\n") + "---\n...\n",
		"other kinds":            clean + "---\napiVersion: apps/v1\nkind: Deployment\nmetadata: {name: X, labels: 3}\n---\nreplicas: 2\n",
		"a List":                 string(listAsYAML),
		"a List in JSON":         asList,
		"JSON with tabs":         strings.NewReplacer(",", ",\n\t", `":`, "\":\t").Replace(asList),
		"JSON with escapes":      strings.ReplaceAll(asList, "/", `\/`),
		"a JSON array":           "[" + strings.Join(objects, ",") + "]",
		"JSON lines":             strings.Join(objects, "\n"),
		"anchors":                edit("stringData:\n  AccessKeyID", "stringData:\n  a: &x one\n  b: *x\n  <<: {c: *x, AccessKeyID: overridden}\n  AccessKeyID"),
		"data":                   edit(secretLine, "data: {AZURE_CLIENT_SECRET: "+base64.StdEncoding.EncodeToString([]byte(fx.Password("a")+"\n"))+"}"),
		"stringData over data":   edit(secretLine, secretLine+"\ndata: {AZURE_CLIENT_SECRET: b2xk}"),
		"a trailing newline":     edit(secretLine, "  AZURE_CLIENT_SECRET: |\n    "+fx.Password("a")),
		"upper-case GUIDs":       edit(fx.GUID("a"), strings.ToUpper(fx.GUID("a"))),
		"an unquoted number":     edit(`"0012345678901234567890"`, "0012345678901234567890"),
		"yes for true":           edit("all: true", "all: yes"),
		"kubectl get -o yaml": edit("metadata: {", `metadata: {creationTimestamp: "2026-01-02T03:04:05Z", generation: 2, resourceVersion: "81", uid: u,
  managedFields: [{manager: kubectl, operation: Apply, time: 2026-01-02T03:04:05Z, fieldsType: FieldsV1, fieldsV1: {"f:spec": {".": {}}}}],
  annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"kind":"x"}'}, `, "\nspec:", "\nstatus: {conditions: [{type: Ready}]}\nspec:", "\nstringData:", "\ntype: Opaque\nstringData:"),
	}
}

func TestAFileAsPeopleSaveItMeansTheSame(t *testing.T) {
	want := meaning(t, folderOf(t, map[string]string{"all.yaml": clean}))
	folders := map[string]map[string]string{
		"a ConfigMap's mount": {"..2026_01_02/all.yaml": clean, "..data": "-> ..2026_01_02", "all.yaml": "-> ..data/all.yaml"},
		"subfolders":          {"a/b/ONE.YML": fx.Join(cleanDocuments[:2]...), "two.json": fx.Join(cleanDocuments[2:]...), "a/loop": "-> .."},
		"an editor's litter":  {"all.yaml": clean, "all.yaml~": clean, ".all.yaml.swp": "\x00", ".#all.yaml": "-> gone", "README.md": "# {", "empty.yaml": "# nothing yet"},
	}
	for name, content := range savedForms() {
		if content == clean {
			t.Errorf("%s changes nothing", name)
		}
		folders[name] = map[string]string{"all.yaml": content}
	}
	for name, files := range folders {
		t.Run(name, func(t *testing.T) {
			if meaning(t, folderOf(t, files)) != want {
				t.Error("it resolves to other credentials than the clean file")
			}
		})
	}
}

func brokenFiles() map[string]string {
	secret := fx.AzureSecret("a", fx.NamespaceSecret, "a")
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	return map[string]string{
		":9: stringData.AZURE_CLIENT_ID is given twice":       secret + "\n  AZURE_CLIENT_ID: PLANTED",
		`:9: apiVersion is given twice: remove one, or put`:   secret + "\n" + secret,
		":10: Secret/a/aso-credential is also defined at":     fx.Join(secret, secret),
		":3: Secret aso-credential has no valid metadata.nam": strings.Replace(secret, ", namespace: a", "", 1),
		":3: Secret has no valid metadata.name":               strings.Replace(secret, "aso-credential", "ASO_credential", 1),
		`:2: "secret" in "v1" is not a kind`:                  strings.Replace(secret, "Secret", "secret", 1),
		`:2: "Ｓｅｃｒｅｔ" in "v1" is not a kind`:                  strings.Replace(secret, "Secret", "Ｓｅｃｒｅｔ", 1),
		`is not a kind: it has a character that is not ASCII`: strings.Replace(secret, "Secret", "S\u0435\u0441r\u0435t", 1),
		`:2: "Secret" in "core/v1" is not a kind`:             strings.Replace(secret, "v1", "core/v1", 1),
		":1: has no apiVersion or no kind":                    strings.Replace(secret, "kind", "Kind", 1),
		`:2: "CallerGrants" is not a kind`:                    fx.Object("CallerGrants", "name: g"),
		":1: apiVersion must be credbroker.dev/v1alpha1":      strings.Replace(fx.GrantAll(), "v1alpha1", "v1", 1),
		":3: is a list with no items":                         "apiVersion: v1\nkind: List\nitems:\n  kind: Secret",
		`"Secret" in "core.k8s.io/v1" is not a kind`:          strings.Replace(secret, "v1", "core.k8s.io/v1", 1),
		":1: Secret s has no valid metadata.namespace":        "<<: {apiVersion: v1, kind: list, items: [{apiVersion: v1, kind: Secret, metadata: {name: s}}]}",
		`:2: "List." is not a kind`:                           "apiVersion: v1\nkind: List.\nitems: [{apiVersion: v1, kind: Secret}]",
		`:2: "  Secret  " in "v1" is not a kind`:              strings.Replace(secret, "Secret", `"  Secret  "`, 1),
		`write kind: SealedSecret`:                            strings.Replace(sealedSecret, "SealedSecret", "sealedsecret", 1),
		":1: is a comment with //":                            `// the tenants` + "\n" + `{"kind":"List"}`,
		":2: is a comment with //":                            "{\n  // the tenants\n  \"kind\": \"List\"\n}",
		":1: is a Markdown fence":                             "```yaml\n" + secret,
		":1: has a no-break space":                            strings.Replace(secret, " ", "\u00a0", 1),
		":9: is indented with a tab":                          secret + "\n\tAUTH_MODE: PLANTED",
		"a value that starts with * is no alias":              secret + "\n  other: *PLANTED",
		":9: has a value that starts with !":                  secret + "\n  other: !PLANTED",
		":9: has a key that is not text: is this a template":  secret + "\n  other: {{ .Values.PLANTED }}",
		"is not YAML or JSON":                                 secret + "\n  other: \"PLANTED",
		":1: is not a Kubernetes object":                      "PLANTED",
		"save it as UTF-8":                                    "# caf\xe9\n" + secret,
		"aliases that expand too far":                         bomb,
		"nested more than 100 deep":                           "a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"nested more than 100":                                "a: &a [*a]",
	}
}

func TestAFileThatCannotBeUsedIsNamedWithItsLineAndCause(t *testing.T) {
	files := brokenFiles()
	files["larger than 16 MiB"] = strings.Repeat("#", maxFileSize+1)
	files["cannot be read"] = "-> gone.yaml"
	for want, content := range files {
		_, err := Open([]string{folderOf(t, map[string]string{"bad.yaml": content, "good.yaml": fx.GrantAll()})}, Options{})
		faults := FileErrors(err)
		if len(faults) != 1 || filepath.Base(faults[0].File) != "bad.yaml" || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "PLANTED") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestADanglingLinkMayBeAFolderOfCredentials(t *testing.T) {
	if _, err := Open([]string{folderOf(t, map[string]string{"secrets.d": "-> not-mounted"})}, Options{}); err == nil {
		t.Error("it counts as absent")
	}
}

func TestAnInvalidItemOfAListHasItsOwnLine(t *testing.T) {
	reader, err := Open([]string{folderOf(t, map[string]string{"list.yaml": `apiVersion: v1
kind: SecretList
items:
- metadata: {name: other, namespace: a}
- metadata: {name: aso-credential, namespace: a}
  stringData:
    AUTH_MODE: ""
---
` + fx.GrantAll()})}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := resolve(t, reader, fx.Azure("a", nil)); err == nil || !strings.Contains(err.Error(), "list.yaml:7") {
		t.Errorf("got %v", err)
	}
}

// Whatever a file holds, it loads or is refused with a message that is one line.
func FuzzManifest(f *testing.F) {
	for _, forms := range []map[string]string{savedForms(), brokenFiles(), unreadableForms} {
		for _, content := range forms {
			f.Add([]byte(content), false)
		}
	}
	f.Add([]byte(strings.ReplaceAll(clean, "credbroker.dev/v1alpha1\nkind: AWS", "infrastructure.cluster.x-k8s.io/v1beta2\nkind: AWS")), true)
	f.Fuzz(func(t *testing.T, data []byte, capa bool) {
		c := parseFile("f.yaml", "1", data, &Options{Kinds: resolver.Kinds{CAPA: capa}})
		var messages []string
		if _, err := newSnapshot([]*content{c}, &snapshot{}); err != nil {
			messages = append(messages, err.Error())
		}
		for _, o := range c.objects {
			if len(o.Problems) > 0 && o.Grant != nil {
				t.Errorf("%s is invalid, and still grants", o.Name)
			}
			messages = append(messages, o.Name, o.Describe(o.Problems), fmt.Sprint(o.Warnings))
		}
		for _, message := range messages {
			if strings.ContainsFunc(message, func(r rune) bool { return r < ' ' }) {
				t.Errorf("%q is not plain text", message)
			}
		}
	})
}
