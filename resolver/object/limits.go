package object

import "github.com/credbroker/credbroker/resolver/plan"

// The limits on what a tenant can make the broker keep.
const (
	// maxValueSize is above the longest AWS session tokens.
	maxValueSize = 16 << 10
	// maxCertificateSize holds a chain of 100 certificates with 4,096-bit keys.
	maxCertificateSize   = 256 << 10
	maxKeys              = 1000
	maxAdditionalTenants = 400
	// maxUnrelatedKeys is how many key names are kept of a Secret that has no credential
	// key. They only serve to point out a misspelling.
	maxUnrelatedKeys = 8

	// entrySize is about what a key or a list's item costs beyond its text, with its problem.
	entrySize = 128
)

func maxSizeOf(key string) int {
	if key == keyCertificate {
		return maxCertificateSize
	}
	return maxValueSize
}

// Size returns about how many bytes Shrink would release. It is 0 for an object that has
// only what every object needs.
func (o *Object) Size() (size int) {
	add := func(texts ...string) {
		for _, text := range texts {
			size += entrySize + len(text)
		}
	}
	switch {
	case o.Secret != nil && o.Secret.values != nil:
		add(o.Secret.keys...)
		for _, entry := range o.Secret.values {
			size += len(entry.value.Reveal())
		}
	case o.Identity != nil && o.Identity.Federation != nil:
		role, federation := o.Identity.Role, o.Identity.Federation
		add(role.ARN.Text, role.SessionName, role.InlinePolicy, federation.ServiceAccount)
		add(role.PolicyARNs...)
		add(federation.Audiences...)
		for _, p := range o.Problems {
			add(p.String())
		}
	}
	return size
}

// Shrink returns an invalid copy of an object that has a Size, without its content. The
// copy is still present, so no request moves on to a broader credential.
func (o *Object) Shrink(problem Problem) *Object {
	shrunk := *o
	shrunk.Problems, shrunk.Warnings = Problems{problem}, nil
	if o.Secret != nil {
		shrunk.Secret = o.Secret.withoutValues()
	} else {
		shrunk.Identity = &Identity{
			Method: o.Identity.Method, Allowed: o.Identity.Allowed,
			Role: &plan.Role{}, Federation: &plan.Federation{Namespace: o.Key.Namespace},
		}
	}
	return &shrunk
}
