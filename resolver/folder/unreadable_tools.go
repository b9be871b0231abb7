package folder

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/credbroker/credbroker/resolver/object"
)

// addNamedSecrets adds each Secret that another tool's custom resource may make. No list of such
// kinds is ever complete, so a name in the resource is enough. If the resource only reads that Secret,
// it is still made somewhere that the folder does not show.
func (p *parser) addNamedSecrets(m manifest, kind schema.GroupKind, meta *metav1.ObjectMeta) {
	if !strings.Contains(kind.Group, ".") || strings.HasSuffix(kind.Group, ".k8s.io") {
		return // Kubernetes' own kinds make no credential.
	}
	named := map[object.Key]bool{}
	add := func(namespace, name string) {
		if isEncrypted(name) && strings.Contains(kind.Kind, object.KindSecret) {
			name = object.NamespaceSecretName // It could be any.
		}
		// No request falls back from a Secret of another name, so only a report needs those.
		if name == object.NamespaceSecretName || p.kinds.KeepManifests && object.IsObjectName(name) {
			named[object.Key{Namespace: namespace, Name: name}] = true
		}
	}
	add(meta.Namespace, meta.Name)
	eachName(at(m.value, "spec"), meta.Namespace, add)
	if len(named) == 0 {
		return
	}
	unreadable := object.Unreadable{Kind: kind.Kind, Digest: digestOf(at(m.value, "spec"))}
	origin := object.NewOrigin(m.file, map[string]int{"": m.lines[""]})
	for _, key := range slices.SortedFunc(maps.Keys(named), func(a, b object.Key) int { return strings.Compare(a.String(), b.String()) }) {
		if object.IsNamespaceName(key.Namespace) {
			o := object.NewUnreadableSecret(&metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name}, nil, unreadable)
			o.Origin = origin
			p.objects = append(p.objects, o)
		} else if key.Name == object.NamespaceSecretName {
			p.note(m, kind.Kind+" names "+key.Name+" in no namespace, so its tenants look as if they had no Secret: give each a manifest of its own")
		}
	}
}

// eachName visits the values of fields such as name and secretName, with the nearest namespace.
func eachName(value any, namespace string, visit func(namespace, name string)) {
	if items, ok := value.([]any); ok {
		for _, item := range items {
			eachName(item, namespace, visit)
		}
	}
	fields, _ := value.(map[string]any)
	if own, _ := fields["namespace"].(string); object.IsNamespaceName(own) {
		namespace = own
	}
	for key, inner := range fields {
		lower := strings.ToLower(key)
		if text, ok := inner.(string); ok && (strings.HasSuffix(lower, "name") || strings.Contains(lower, "secret")) {
			visit(namespace, text)
		}
		eachName(inner, namespace, visit)
	}
}
