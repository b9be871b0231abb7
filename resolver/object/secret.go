package object

import (
	"bytes"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Secret is a Secret reduced to its key names and its credential keys' values.
// What it means depends on how a request reaches it, so each interpretation is parsed on
// first use and then kept.
type Secret struct {
	namespace string
	keys      []string   // sorted
	values    []keyValue // sorted; a map of so few would take three times the memory

	tenant, global, shared lazy[*AzureSecret]
	aws                    lazy[*plan.StaticKeys]
	certificate            *certificate // nil without that key
}

type keyValue struct {
	key   string
	value secret.Value
}

// CredentialKeys are the keys whose values are kept.
var CredentialKeys = slices.Concat(azureKeys, awsKeys)

// NewSecret parses a Secret. It keeps no reference to data, and no value of a Secret
// that is past a limit.
func NewSecret(meta metav1.Object, data map[string][]byte) *Object {
	o := newObject(KindSecret, meta)
	s := &Secret{namespace: o.Key.Namespace}
	o.Secret = s
	keys := slices.Sorted(maps.Keys(data))
	for i, key := range keys {
		known := slices.Index(CredentialKeys, key)
		if known < 0 {
			continue
		}
		keys[i] = CredentialKeys[known] // so that all Secrets share the name's bytes
		s.values = append(s.values, keyValue{keys[i], secret.New(string(data[key]))})
		if limit := maxSizeOf(key); len(data[key]) > limit {
			o.Problems.Add(key, "has %d bytes, over the limit of %d KiB: check that it holds only that value", len(data[key]), limit>>10)
		}
	}
	switch {
	case s.values == nil:
		s.keys = slices.Clone(keys[:min(len(keys), maxUnrelatedKeys)])
	case len(keys) > maxKeys:
		o.Problems.Add("data", "has %d keys, over the limit of %d: move the credential to a Secret of its own", len(keys), maxKeys)
	default:
		s.keys = keys
	}
	if len(o.Problems) > 0 {
		o.Secret = s.withoutValues()
	}
	if s.has(keyCertificate) {
		o.Secret.certificate = o.Secret.newCertificate()
	}
	return o
}

// withoutValues keeps just enough to tell that the Secret is meant as a credential, and as which.
func (s *Secret) withoutValues() *Secret {
	values := make([]keyValue, len(s.values))
	for i, entry := range s.values {
		values[i].key = entry.key
		if entry.key == KeyClientID {
			values[i].value = secret.New(s.clientID())
		}
	}
	return &Secret{namespace: s.namespace, values: values}
}

// hasDataOf reports whether two Secrets hold the same. It is false if either is nil.
func (s *Secret) hasDataOf(other *Secret) bool {
	same := func(a, b keyValue) bool { return a.key == b.key && a.value.Equal(b.value) }
	return s != nil && other != nil && slices.Equal(s.keys, other.keys) && slices.EqualFunc(s.values, other.values, same)
}

// AsTenantCredential reads the Secret as a tenant's Azure credential. Like the next two methods, it
// waits for a certificate that is used, and reports a problem if ctx ends first.
func (s *Secret) AsTenantCredential(ctx context.Context) (*AzureSecret, Problems) {
	c, problems := s.tenant.get(s, parseTenantSecret)
	return s.withCertificate(ctx, c, problems)
}

// AsGlobalCredential reads the Secret as the global Azure credential.
func (s *Secret) AsGlobalCredential(ctx context.Context) (*AzureSecret, Problems) {
	c, problems := s.AsGlobalIDs()
	return s.withCertificate(ctx, c, problems)
}

// AsSharedIdentitySecret reads the Secret as the one that an AzureSharedIdentity
// refers to. The result has no IDs.
func (s *Secret) AsSharedIdentitySecret(ctx context.Context) (*AzureSecret, Problems) {
	c, problems := s.shared.get(s, parseSharedIdentitySecret)
	return s.withCertificate(ctx, c, problems)
}

// AsGlobalIDs is AsGlobalCredential without any certificate, and never waits.
func (s *Secret) AsGlobalIDs() (*AzureSecret, Problems) { return s.global.get(s, parseGlobalSecret) }

// AsStaticKeys reads the Secret as AWS keys.
func (s *Secret) AsStaticKeys() (*plan.StaticKeys, Problems) {
	return s.aws.get(s, parseStaticKeys)
}

// HasAzureIDs reports whether the Secret has the keys of a tenant's Azure
// credential, and so is probably meant as one.
func (s *Secret) HasAzureIDs() bool {
	return s.has(keySubscriptionID) && s.has(KeyClientID) || s.has(KeySharedIdentity)
}

// clientID returns the Secret's client ID, even if the rest is invalid, or "" if that is not a GUID.
func (s *Secret) clientID() string {
	if id := strings.ToLower(s.text(KeyClientID)); IsGUID(id) {
		return id
	}
	return ""
}

// Values yields the CredentialKeys that the Secret has, with their text.
func (s *Secret) Values() iter.Seq2[string, secret.Value] {
	return func(yield func(string, secret.Value) bool) {
		for _, entry := range s.values {
			if !yield(entry.key, secret.New(s.text(entry.key))) {
				return
			}
		}
	}
}

func (s *Secret) has(key string) bool {
	return slices.ContainsFunc(s.values, func(entry keyValue) bool { return entry.key == key })
}

// raw returns a value as it is stored, or "".
func (s *Secret) raw(key string) string {
	for _, entry := range s.values {
		if entry.key == key {
			return entry.value.Reveal()
		}
	}
	return ""
}

// text returns a value without the whitespace and byte order mark that editors
// and shells leave around it.
func (s *Secret) text(key string) string {
	raw := s.raw(key)
	if cleaned := bytes.TrimSpace(text.Decode([]byte(raw))); string(cleaned) != raw {
		return string(cleaned)
	}
	return raw // and not a copy, which the parsed Secret would keep
}
