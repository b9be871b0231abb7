package object

import (
	"slices"
	"strings"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Each key has two spellings in use. CAPA reads the first.
var (
	accessKeyIDKeys     = [2]string{"AccessKeyID", "accessKeyID"}
	secretAccessKeyKeys = [2]string{"SecretAccessKey", "secretAccessKey"}
	sessionTokenKeys    = [2]string{"SessionToken", "sessionToken"}
)

var awsKeys = slices.Concat(accessKeyIDKeys[:], secretAccessKeyKeys[:], sessionTokenKeys[:])

func parseStaticKeys(s *Secret, problems *Problems) *plan.StaticKeys {
	read := func(spellings [2]string, required bool) string {
		value, other := s.text(spellings[0]), s.text(spellings[1])
		switch {
		case value != "" && other != "" && value != other:
			problems.Add(spellings[0], "and %s differ: remove one", spellings[1])
		case value == "":
			value = other
		}
		if value == "" && required {
			problems.Add(spellings[0], "is missing or blank: add it%s", s.renameHint(spellings[0]))
		}
		if !IsPrintable(value) {
			problems.Add(spellings[0], "has a space or a character that no AWS key has: paste it again, as UTF-8")
		}
		return value
	}
	return &plan.StaticKeys{
		AccessKeyID:     read(accessKeyIDKeys, true),
		SecretAccessKey: secret.New(read(secretAccessKeyKeys, true)),
		SessionToken:    secret.New(read(sessionTokenKeys, false)),
	}
}

// renameHint points out a key that was probably meant to be want.
func (s *Secret) renameHint(want string) string {
	for _, key := range s.keys {
		if !s.has(key) && text.IsTypoOf(strings.TrimPrefix(foldKey(key), "AWS"), foldKey(want)) {
			return ", or rename " + strict.FieldPath("", key)
		}
	}
	return ""
}
