package credstatus

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/group"
)

// Merge makes one list, sorted by source, of the lists of several replicas.
func Merge(replicas [][]*brokerv1.CredentialStatus, now time.Time) []*brokerv1.CredentialStatus {
	var merged []*brokerv1.CredentialStatus
	for _, answers := range group.By(slices.Concat(replicas...), (*brokerv1.CredentialStatus).GetSource) {
		merged = append(merged, mergeCredential(answers, now))
	}
	slices.SortFunc(merged, func(a, b *brokerv1.CredentialStatus) int { return strings.Compare(a.Source, b.Source) })
	return merged
}

func mergeCredential(answers []*brokerv1.CredentialStatus, now time.Time) *brokerv1.CredentialStatus {
	c := &brokerv1.CredentialStatus{Source: answers[0].Source}
	var uses []*brokerv1.CredentialUse
	atLeast := 0 // namespaces use it. The replicas do not say which ones they omitted.
	for _, answer := range answers {
		c.Method = cmp.Or(c.Method, answer.Method)
		if c.ConfigError == nil && answer.ConfigError != nil {
			c.ConfigError, c.CausedBy = answer.ConfigError, answer.CausedBy
		}
		c.ProbeTarget = cmp.Or(c.ProbeTarget, answer.ProbeTarget)
		c.ExpiresAt = cmp.Or(c.ExpiresAt, answer.ExpiresAt)
		c.CertificateExpiresAt = cmp.Or(c.CertificateExpiresAt, answer.CertificateExpiresAt)
		c.LastSuccessAt = later(c.LastSuccessAt, answer.LastSuccessAt)
		c.TokenExpiresAt = later(c.TokenExpiresAt, answer.TokenExpiresAt)
		c.LastError = laterError(c.LastError, answer.LastError)
		uses = append(uses, answer.Uses...)
		atLeast = max(atLeast, len(answer.Uses)+int(answer.OmittedUses))
	}
	for _, same := range group.By(uses, (*brokerv1.CredentialUse).GetNamespace) {
		c.Uses = append(c.Uses, mergeUse(same))
	}
	c.OmittedUses = int32(max(0, atLeast-len(c.Uses)))
	Summarize(c, now)
	return c
}

// mergeUse takes the worst state, but ignores an error if the cloud has issued a token since. A
// later cache hit on another replica does not show that the credential works.
func mergeUse(answers []*brokerv1.CredentialUse) *brokerv1.CredentialUse {
	use := &brokerv1.CredentialUse{Namespace: answers[0].Namespace, State: Unused}
	var callers []*brokerv1.CredentialCaller
	for _, answer := range answers {
		use.LastSuccessAt = later(use.LastSuccessAt, answer.LastSuccessAt)
		use.FetchedAt = later(use.FetchedAt, answer.FetchedAt)
		use.TokenExpiresAt = later(use.TokenExpiresAt, answer.TokenExpiresAt)
		use.LastError = laterError(use.LastError, answer.LastError)
		callers = append(callers, answer.Callers...)
	}
	for _, answer := range answers {
		outdated := IsError(answer.State) && compareTimes(answer.LastError.GetTime(), use.FetchedAt) < 0
		if outdated || CompareStates(answer.State, use.State) <= 0 {
			continue
		}
		use.State = answer.State
		if IsError(answer.State) {
			use.LastError = answer.LastError
		}
	}
	for _, same := range group.By(callers, (*brokerv1.CredentialCaller).GetName) {
		use.Callers = append(use.Callers, slices.MinFunc(same, MostRecentFirst))
	}
	slices.SortFunc(use.Callers, MostRecentFirst)
	return use
}

// MostRecentFirst is the order of a use's callers.
func MostRecentFirst(a, b *brokerv1.CredentialCaller) int {
	return cmp.Or(compareTimes(b.LastRequestAt, a.LastRequestAt), strings.Compare(a.Name, b.Name))
}
