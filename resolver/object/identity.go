package object

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// DefaultAWSAudience is the audience that STS expects unless told otherwise.
const DefaultAWSAudience = "sts.amazonaws.com"

// ControllerIdentityKey is the identity used when none is named.
var ControllerIdentityKey = Key{Kind: v1alpha1.KindAWSClusterControllerIdentity, Name: v1alpha1.ControllerIdentityName}

// Identity is an AWS identity. If its object has Problems, it may be incomplete.
type Identity struct {
	Method  brokerv1.Method
	Allowed Namespaces

	// Secret holds static keys. An empty namespace means the broker's.
	Secret Key
	// Partition is that of static keys, or empty for the broker's own.
	Partition string
	// Role is assumed either with Source or with Federation.
	Role       *plan.Role
	Source     Key
	Federation *plan.Federation
	// PerNamespace says that Role must go through FillInNamespace.
	PerNamespace bool
}

// Source returns the identity that o, valid or not, is assumed with.
func (o *Object) Source() (Key, bool) {
	if o.Identity == nil {
		return Key{}, false
	}
	return o.Identity.Source, o.Identity.Source != Key{}
}

func parseControllerIdentity(o *Object, raw any) {
	var spec v1alpha1.AWSClusterControllerIdentitySpec
	decodeSpec(o, raw, &spec)
	o.Identity = &Identity{
		Method:  brokerv1.Method_METHOD_CONTROLLER_IDENTITY,
		Allowed: parseAllowedNamespaces(o, spec.AllowedNamespaces),
	}
	if o.Key != ControllerIdentityKey {
		o.Problems.Add("metadata.name", "must be %q: there is only one controller identity", v1alpha1.ControllerIdentityName)
	}
}

func parseStaticIdentity(o *Object, raw any) {
	var spec v1alpha1.AWSClusterStaticIdentitySpec
	decodeSpec(o, raw, &spec)
	o.Identity = &Identity{
		Method:    brokerv1.Method_METHOD_STATIC_KEYS,
		Allowed:   parseAllowedNamespaces(o, spec.AllowedNamespaces),
		Secret:    parseSecretRef(o, spec.SecretRef),
		Partition: spec.Partition,
	}
	if spec.Partition != "" && plan.RegionIn(spec.Partition, "") == "" {
		o.Problems.Add("spec.partition", "is %.64q, not a partition such as aws, aws-cn or aws-us-gov", spec.Partition)
	}
}

func parseSecretRef(o *Object, ref v1alpha1.SecretReference) Key {
	if !IsObjectName(ref.Name) {
		o.Problems.Add("spec.secretRef.name", "must name the Secret that holds the credential")
	}
	if ref.Namespace != "" && !IsNamespaceName(ref.Namespace) {
		o.Problems.Add("spec.secretRef.namespace", "is %.64q, which cannot name a namespace", ref.Namespace)
	}
	return Key{Kind: KindSecret, Namespace: ref.Namespace, Name: ref.Name}
}

func parseRoleIdentity(o *Object, raw any) {
	var spec v1alpha1.AWSClusterRoleIdentitySpec
	decodeSpec(o, raw, &spec)
	o.Identity = &Identity{
		Method:  brokerv1.Method_METHOD_ASSUME_ROLE,
		Allowed: parseAllowedNamespaces(o, spec.AllowedNamespaces),
		Role:    parseRole(o, spec.AWSRoleSpec, raw),
		Source:  ControllerIdentityKey,
	}
	parseAssumeRole(o, spec, o.Identity.Role)
	o.Identity.PerNamespace = hasPlaceholder(o.Identity.Role)
	if ref := spec.SourceIdentityRef; ref != nil {
		o.Identity.Source = Key{Kind: ref.Kind, Name: ref.Name}
		if !slices.Contains(ClusterIdentityKinds, ref.Kind) {
			o.Problems.Add("spec.sourceIdentityRef.kind", "is %.64q: a source is one of %s", ref.Kind, strings.Join(ClusterIdentityKinds, ", "))
		}
		if !IsObjectName(ref.Name) {
			o.Problems.Add("spec.sourceIdentityRef.name", "must name the source identity")
		}
	}
	if ref := spec.SourceIdentityRef; len(o.Problems) > 0 && (ref == nil || ref.Name == "" || !slices.Contains(ClusterIdentityKinds, ref.Kind)) {
		o.Identity.Source = Key{Kind: v1alpha1.KindAWSClusterRoleIdentity, Name: guessSourceName(raw)}
	}
}

// guessSourceName guesses the role that a malformed reference names. The guess only keeps
// that role a source, which a typo would otherwise free to be handed out.
func guessSourceName(raw any) string {
	fields, _ := raw.(map[string]any)
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		if !strings.HasPrefix(strings.ToLower(key), "s") || key == "sessionName" {
			continue
		}
		if ref, ok := fields[key].(map[string]any); ok {
			if name := guessRefName(ref); name != "" {
				return name
			}
		}
		if ref, ok := fields[key].(string); ok && key != "sourceIdentity" {
			return path.Base(ref)
		}
	}
	return ""
}

func guessRefName(ref map[string]any) string {
	for _, key := range slices.Sorted(maps.Keys(ref)) {
		if field, value, _ := strict.CutJoinedKey(key); text.IsTypoOf(strings.ToLower(field), "name") {
			return cmp.Or(value, fmt.Sprint(ref[key]))
		}
	}
	return ""
}

func parseServiceAccountIdentity(o *Object, raw any) {
	// An API server issues no token shorter than this.
	const minSeconds, maxSeconds = 600, 86400
	var spec v1alpha1.AWSServiceAccountIdentitySpec
	decodeSpec(o, raw, &spec)
	seconds := cmp.Or(spec.ExpirationSeconds, minSeconds)
	federation := &plan.Federation{
		Namespace:      o.Key.Namespace,
		ServiceAccount: cmp.Or(spec.ServiceAccountName, o.Key.Name),
		Audiences:      spec.Audiences,
		Lifetime:       time.Duration(seconds) * time.Second,
	}
	if len(spec.Audiences) == 0 {
		federation.Audiences = []string{DefaultAWSAudience}
	}
	o.Identity = &Identity{
		Method:     brokerv1.Method_METHOD_WEB_IDENTITY,
		Allowed:    Namespaces{list: []string{o.Key.Namespace}},
		Role:       parseRole(o, spec.AWSRoleSpec, raw),
		Federation: federation,
	}
	o.Identity.PerNamespace = hasPlaceholder(o.Identity.Role)
	if !IsObjectName(federation.ServiceAccount) {
		o.Problems.Add("spec.serviceAccountName", "is %.64q: give the bare name of a ServiceAccount in the same namespace", federation.ServiceAccount)
	}
	if seconds < minSeconds || seconds > maxSeconds {
		o.Problems.Add("spec.expirationSeconds", "is %d: it must be from %d to %d", seconds, minSeconds, maxSeconds)
	}
}
