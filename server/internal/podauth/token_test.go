package podauth

import (
	"encoding/base64"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
)

func FuzzTokenClaims(f *testing.F) {
	for _, subject := range []string{"system:serviceaccount:a:b", "system:serviceaccount:a/sa/b:PLANTED", "system:serviceaccount:a:b:c", "PLANTED"} {
		f.Add(`{"sub":"` + subject + `","aud":["x"],"exp":99999999999,"kubernetes.io":{"pod":{"name":"p"}}}`)
	}
	f.Add(`{"exp":"PLANTED"}`)
	policy := Policy{Audiences: []Audience{{Name: "x"}}, Strict: true}
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	f.Fuzz(func(t *testing.T, payload string) {
		for _, token := range []string{payload, encode(`{"alg":"RS256"}`) + "." + encode(payload) + "." + encode("signature")} {
			claimed, err := policy.parse(token)
			if err != nil && (refusal.From(err).Reason != brokerv1.ReasonUnauthenticated || strings.Contains(err.Error(), "PLANTED")) {
				t.Errorf("got %v", err)
			}
			// Either character would let one ServiceAccount's name read as another caller's.
			if account := claimed.account; err == nil && (account.Name == "" || strings.ContainsAny(account.Namespace+account.Name, "/{")) {
				t.Errorf("accepted %+v", account)
			}
		}
	})
}
