package folder

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
)

var (
	namespaceKind      = schema.GroupKind{Kind: object.KindNamespace}
	secretKind         = schema.GroupKind{Kind: object.KindSecret}
	keyVaultKind       = v1alpha1.GroupVersion.WithKind(object.KindKeyVault).GroupKind()
	serviceAccountKind = schema.GroupKind{Kind: object.KindServiceAccount}
)

// ourKinds also has the kinds that only a reconciler reads.
var ourKinds = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}()

// parser collects the content of one file.
type parser struct {
	*content
	kinds            object.Kinds
	defaultNamespace string
}

// parseFile gives version to the objects, as their resourceVersion.
func parseFile(path, version string, data []byte, options *Options) *content {
	p := parser{&content{path: path}, options.Kinds, options.DefaultNamespace}
	for doc, fault := range documents(data) {
		if fault == nil {
			fault = p.addManifest(manifest{document: doc, file: path, version: version})
		}
		if fault != nil {
			fault.File = path
			return &content{path: path, fault: fault}
		}
	}
	p.objects = slices.DeleteFunc(p.objects, p.skipUnread)
	slices.Sort(p.namespaces)
	p.namespaces = slices.Clone(slices.Compact(p.namespaces))
	return p.content
}

// skipUnread reports whether o is a Secret that is not read, and notes one that looks like a credential.
func (p *parser) skipUnread(o *object.Object) bool {
	unread := p.kinds.CheckRead(o.Key) != nil
	if unread && o.Secret.HasAzureIDs() {
		p.notes = append(p.notes, FileError{File: p.path, Line: o.Origin.Line(""), Message: o.Name + " is skipped: its name is not in --secret-names"})
	}
	return unread
}

// manifest is a document that should describe an object, or a list of them.
type manifest struct {
	document
	file, version string
}

// envelope is what every object has around its content.
type envelope struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
}

func (m manifest) errorAt(field, format string, args ...any) *FileError {
	return &FileError{Line: object.NewOrigin(m.file, m.lines).Line(field), Message: fmt.Sprintf(format, args...)}
}

// addManifest returns an error where it cannot tell which object is meant, since
// that could be any. An object that is known but invalid is added, and fails alone.
func (p *parser) addManifest(m manifest) *FileError {
	if items, ok := m.value.([]any); ok {
		return p.addItems(m, "", items)
	}
	if text, _ := m.value.(string); strings.HasPrefix(text, "//") {
		return m.errorAt("", slashComment)
	}
	fields, isMap := m.value.(map[string]any)
	if !isMap && m.value != nil {
		return m.errorAt("", "is not a Kubernetes object: it needs apiVersion, kind and metadata")
	}
	apiVersion, _ := fields["apiVersion"].(string)
	kindName, _ := fields["kind"].(string)
	if items, ok := fields["items"].([]any); ok && strings.HasSuffix(strings.ToLower(kindName), "list") {
		return p.addItems(m, "items", items)
	} else if apiVersion == "v1" && strings.HasSuffix(strings.ToLower(kindName), "list") {
		return m.errorAt("items", `is a list with no items: write "items:", and each object after "- "`)
	}
	p.hasDocument = p.hasDocument || len(fields) > 0
	if apiVersion == "" || kindName == "" {
		if fields["metadata"] != nil || fields["stringData"] != nil || kindName != "" && kindName != "Kustomization" {
			return m.errorAt("", "has no apiVersion or no kind: add both, spelt exactly so")
		}
		return nil // a chart's values, or an empty document
	}

	var header envelope
	strict.Decode(fields, "", &header) // Its problems count only for the kinds that are read.
	meta := &header.Metadata
	meta.ResourceVersion, meta.UID = m.version, "" // An exported UID stays when the object is deleted and made again.
	if at(fields, "metadata", "namespace") == nil || at(fields, "metadata", "namespace") == "" {
		meta.Namespace = p.defaultNamespace
	}
	if object.IsNamespaceName(meta.Namespace) && !object.IsClusterScoped(kindName) {
		p.namespaces = append(p.namespaces, meta.Namespace)
	}
	gvk := schema.FromAPIVersionAndKind(apiVersion, kindName)
	switch {
	case isEncrypted(kindName):
		return p.refuseEncrypted(m)
	case strings.ContainsFunc(apiVersion+kindName, func(r rune) bool { return r > unicode.MaxASCII }):
		return m.errorAt("kind", "%.64q in %.64q is not a kind: it has a character that is not ASCII, so type it again", kindName, apiVersion)
	case apiVersion == "v1" && fields["items"] != nil:
		return m.errorAt("kind", "%.64q is not a kind, and has items: write kind: List", kindName)
	case slices.Contains(secretSourceKinds, kindName):
		return p.addSecretSource(m, kindName, meta)
	case gvk.GroupKind() == serviceAccountKind:
		p.objects = append(p.objects, object.NewServiceAccount(meta))
		return nil
	}
	if read, fault := p.reads(m, gvk); !read {
		if gvk.Group != v1alpha1.GroupVersion.Group && gvk.Group != object.CAPAGroup {
			p.addNamedSecrets(m, gvk.GroupKind(), meta)
		}
		return fault
	}
	return p.addObject(m, gvk.GroupKind(), meta)
}

func (p *parser) addObject(m manifest, kind schema.GroupKind, meta *metav1.ObjectMeta) *FileError {
	if !object.IsObjectName(meta.Name) {
		return m.malformed("name", kind.Kind, "give one in lower case, with - and . between words")
	}
	if object.IsClusterScoped(kind.Kind) {
		meta.Namespace = ""
	} else if !object.IsNamespaceName(meta.Namespace) {
		return m.missingNamespace(kind.Kind, meta.Name)
	}
	p.add(m, meta, p.parse(kind, meta, m))
	return nil
}

func (p *parser) add(m manifest, meta *metav1.ObjectMeta, o *object.Object) {
	if p.kinds.KeepManifests && o.Secret != nil {
		o.KeepManifest(meta, nil)
	} else if p.kinds.KeepManifests {
		o.KeepManifest(meta, asJSON(m.value).(map[string]any))
	}
	o.Origin = object.NewOrigin(m.file, m.lines)
	p.objects = append(p.objects, o)
}

func (m manifest) missingNamespace(kind, name string) *FileError {
	return m.malformed("namespace", kind+" "+name, "add it (only check has --default-namespace)")
}

// malformed refuses a key of the metadata, and names the tool's mistake if there seems to be one.
func (m manifest) malformed(key, subject, fix string) *FileError {
	value, _ := at(m.value, "metadata", key).(string)
	if cause := text.Mangled(value); cause != "" {
		return m.errorAt("metadata."+key, "%s: metadata.%s %s", subject, key, cause)
	}
	return m.errorAt("metadata."+key, "%s has no valid metadata.%s: %s", subject, key, fix)
}

// at returns the value under a path of keys, or nil.
func at(value any, path ...string) any {
	for _, key := range path {
		fields, _ := value.(map[string]any)
		value = fields[key]
	}
	return value
}

// addItems gives each item of a list its own lines, as if it were a document.
func (p *parser) addItems(list manifest, path string, items []any) *FileError {
	lines := map[string]map[string]int{}
	for field, line := range list.lines {
		if end := strings.IndexByte(field, ']'); end >= 0 && strings.HasPrefix(field, path+"[") {
			item := field[:end+1]
			if lines[item] == nil {
				lines[item] = map[string]int{}
			}
			lines[item][strings.TrimPrefix(field[end+1:], ".")] = line
		}
	}
	for i, value := range items {
		item := list
		item.document = document{value, lines[strict.ItemPath(path, i)]}
		if item.lines == nil {
			item.lines = map[string]int{"": list.lines[""]} // It was merged in from elsewhere.
		}
		// The API server leaves the type off the items of a typed list.
		fields, _ := value.(map[string]any)
		if outer, _ := list.value.(map[string]any); fields != nil && outer != nil && fields["kind"] == nil && !strings.EqualFold(outer["kind"].(string), "List") {
			fields["apiVersion"], fields["kind"] = outer["apiVersion"], strings.TrimSuffix(outer["kind"].(string), "List")
		}
		if fault := p.addManifest(item); fault != nil {
			return fault
		}
	}
	return nil
}

// reads reports whether the broker reads a kind. A near miss is an error: skipped,
// a Secret would look absent.
func (p *parser) reads(m manifest, gvk schema.GroupVersionKind) (bool, *FileError) {
	kind, ours := gvk.GroupKind(), v1alpha1.GroupVersion
	if kind.Group == ours.Group && gvk.Version != ours.Version || gvk.Version == ours.Group {
		return false, m.errorAt("apiVersion", "apiVersion must be %s", ours)
	}
	if slices.Contains(slices.Concat(p.kinds.Resources(), p.kinds.Owners(), []schema.GroupKind{namespaceKind, secretKind}), kind) ||
		kind == keyVaultKind && p.kinds.KeepManifests {
		return true, nil
	}
	spelling := strings.ToLower(strings.TrimSpace(kind.Kind))
	if want, ok := secretSourceOfGroup[kind.Group]; ok && text.IsTypoOf(spelling, strings.ToLower(want)) {
		return false, m.errorAt("kind", "%.64q is not a kind of %s: write kind: %s", kind.Kind, kind.Group, want)
	}
	for _, core := range []string{object.KindSecret, object.KindNamespace} {
		if (!strings.Contains(kind.Group, ".") || strings.HasSuffix(kind.Group, ".k8s.io")) && text.IsTypoOf(spelling, strings.ToLower(core)) {
			return false, m.errorAt("kind", "%.64q in %.64q is not a kind: write apiVersion: v1 and kind: %s", kind.Kind, gvk.GroupVersion(), core)
		}
	}
	isIdentity := slices.Contains(object.ClusterIdentityKinds, kind.Kind)
	switch {
	case isIdentity && (kind.Group == ours.Group || kind.Group == object.CAPAGroup):
		p.note(m, kind.String()+" is skipped: --aws-identities chooses between credbroker's identities and CAPA's")
	case kind.Kind == v1alpha1.KindAWSClusterRoleIdentity: // Skipped, it would free its source to be handed out.
		return false, m.errorAt("apiVersion", "apiVersion must be %s, or CAPA's", ours)
	case isIdentity || slices.ContainsFunc(p.kinds.Resources(), func(read schema.GroupKind) bool { return read.Kind == kind.Kind }):
		p.note(m, fmt.Sprintf("%s is skipped: its apiVersion must be %s", kind.Kind, ours))
	case kind.Group == ours.Group && !ourKinds.Recognizes(gvk):
		return false, m.errorAt("kind", "%.64q is not a kind of %s: check its spelling", kind.Kind, ours)
	}
	return false, nil
}

func (p *parser) note(m manifest, message string) {
	p.notes = append(p.notes, FileError{File: m.file, Line: m.lines[""], Message: message})
}

func (p *parser) parse(kind schema.GroupKind, meta *metav1.ObjectMeta, m manifest) *object.Object {
	if kind == secretKind && at(m.value, "sops", "version") != nil {
		return parseSOPSSecret(meta, m)
	}
	if kind == secretKind {
		return parseSecret(meta, m)
	}
	var typed struct {
		envelope `json:",inline"`
		Spec     any `json:"spec"`
		Status   any `json:"status"`
	}
	problems := strict.Decode(m.value, "", &typed)
	spec := m.value.(map[string]any)["spec"]

	var o *object.Object
	switch {
	case kind == namespaceKind:
		o = object.NewNamespace(meta)
		if labels := at(m.value, "metadata", "labels"); labels != nil { // A NotIn selector would match a blank one.
			object.RefuseNulls(&problems, "metadata.labels", labels)
		}
		for key, value := range meta.Labels { // which no selector could match
			if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 {
				problems.Add(strict.FieldPath("metadata.labels", key), "is not a label: use ASCII letters, digits and -_.")
			}
		}
	case kind == keyVaultKind && !slices.Contains(p.kinds.Owners(), kind):
		o = object.NewUnread(kind.Kind, meta)
		problems = append(problems, strict.Decode(spec, "spec", &v1alpha1.KeyVaultSpec{})...)
	case slices.Contains(p.kinds.Owners(), kind):
		o = object.NewOwner(kind, meta)
		if kind.Group == v1alpha1.GroupVersion.Group && kind.Kind == v1alpha1.KindAzureResourceGroup {
			problems = append(problems, strict.Decode(spec, "spec", &v1alpha1.AzureResourceGroupSpec{})...)
		}
	default:
		o = p.kinds.NewResource(kind.Kind, meta, spec)
		o.ReadStatus(at(m.value, "status"))
	}
	if len(problems) > 0 {
		o.Problems, o.Grant = append(problems, o.Problems...), nil
	}
	return o
}
