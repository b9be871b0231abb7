package folder

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
)

// secretSourceKinds are the kinds whose Secret is known exactly. See addNamedSecrets for the rest.
var secretSourceKinds = []string{"SealedSecret", "ExternalSecret", "ClusterExternalSecret"}

// secretSourceOfGroup is for finding a misspelt kind. Other groups have kinds with similar names.
var secretSourceOfGroup = map[string]string{"bitnami.com": "SealedSecret", "external-secrets.io": "ExternalSecret"}

// addSecretSource adds the Secret that a manifest will become.
func (p *parser) addSecretSource(m manifest, kind string, meta *metav1.ObjectMeta) *FileError {
	spec := at(m.value, "spec")
	template, keys := at(spec, "template"), keysOf(at(spec, "encryptedData"))
	switch kind {
	case "ClusterExternalSecret":
		if slices.Contains([]any{meta.Name, at(spec, "externalSecretName"), at(spec, "externalSecretSpec", "target", "name")}, any(object.NamespaceSecretName)) {
			p.note(m, "ClusterExternalSecret is skipped, so its tenants look as if they had no Secret: give each an ExternalSecret")
		}
		return nil
	case "ExternalSecret":
		template = at(spec, "target", "template")
		if name, _ := at(spec, "target", "name").(string); name != "" {
			meta.Name = name
		}
		entries, _ := at(spec, "data").([]any)
		for _, entry := range entries {
			key, _ := at(entry, "secretKey").(string)
			keys = append(keys, key)
		}
	}
	// The Secret takes its template's annotations. An ExternalSecret with no template passes on its own
	// annotations.
	if template != nil || kind == "SealedSecret" {
		meta.Annotations = nil
		strict.Decode(at(template, "metadata", "annotations"), "", &meta.Annotations)
	}

	switch {
	case !object.IsObjectName(meta.Name):
		p.note(m, kind+" is skipped: it names no valid Secret")
	case object.IsNamespaceName(meta.Namespace):
		unreadable := object.Unreadable{
			Kind: kind, Digest: digestOf(spec), Merges: at(spec, "target", "creationPolicy") == "Merge",
			MayHoldCredential: at(spec, "dataFrom") != nil || at(template, "templateFrom") != nil,
		}
		p.add(m, meta, object.NewUnreadableSecret(meta, append(keys, keysOf(at(template, "data"))...), unreadable))
	case meta.Name == object.NamespaceSecretName: // No request falls back from a Secret of another name.
		return m.missingNamespace(kind, meta.Name)
	}
	return nil
}

func parseSOPSSecret(meta *metav1.ObjectMeta, m manifest) *object.Object {
	data, stringData := at(m.value, "data"), at(m.value, "stringData")
	unreadable := object.Unreadable{Kind: "SOPS", Digest: digestOf(data, stringData)}
	return object.NewUnreadableSecret(meta, append(keysOf(data), keysOf(stringData)...), unreadable)
}

// isEncrypted reports whether SOPS has encrypted a value.
func isEncrypted(value string) bool { return strings.HasPrefix(value, "ENC[") }

// refuseEncrypted handles a manifest whose kind and name are encrypted too. If it is shaped
// like a Secret, it could be any tenant's.
func (p *parser) refuseEncrypted(m manifest) *FileError {
	const message = "is encrypted whole, so its kind and name are unknown: use sops --encrypted-regex '^(data|stringData)$', or start the file's name with a dot"
	if at(m.value, "data") != nil || at(m.value, "stringData") != nil {
		return m.errorAt("kind", "%s", message)
	}
	p.note(m, message)
	return nil
}

// isOnlyUnreadable reports whether o is a Secret that has no plain manifest.
func isOnlyUnreadable(o *object.Object) bool {
	return o.Unreadable != nil && !o.Unreadable.HasPlain
}

// combineUnreadable merges two manifests that write the same Secret. A plain one is the one that is
// used. The digest changes if any of the others does.
func combineUnreadable(first, second *object.Object) *object.Object {
	// The manifest that names the Secret exactly says more of it.
	if isOnlyUnreadable(first) && (!isOnlyUnreadable(second) || first.Manifest == nil && second.Manifest != nil) {
		first, second = second, first
	}
	both, unreadable := *first, *second.Unreadable
	if u := first.Unreadable; u != nil {
		unreadable = object.Unreadable{
			Kind: u.Kind, Digest: digestOf(u.Digest, unreadable.Digest),
			MayHoldCredential: u.MayHoldCredential || unreadable.MayHoldCredential, Merges: u.Merges || unreadable.Merges,
		}
	}
	unreadable.HasPlain = !isOnlyUnreadable(first)
	both.Unreadable, both.Disabled = &unreadable, first.Disabled && (unreadable.HasPlain || second.Disabled)
	return &both
}

func digestOf(values ...any) string {
	data, _ := json.Marshal(values) // They are plain values, and maps are written sorted.
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:])
}

func keysOf(value any) []string {
	fields, _ := value.(map[string]any)
	return slices.Collect(maps.Keys(fields))
}
