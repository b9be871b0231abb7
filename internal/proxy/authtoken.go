package proxy

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"github.com/credbroker/credbroker/internal/text"
)

// authToken is the digest of the value that a request must present. It keeps out
// whatever can be tricked into a GET on loopback but cannot read a file.
type authToken [sha256.Size]byte

func newAuthToken(value string) authToken { return sha256.Sum256([]byte(value)) }

func (a authToken) matches(values []string) bool {
	if len(values) != 1 {
		return false
	}
	presented := newAuthToken(values[0])
	return subtle.ConstantTimeCompare(a[:], presented[:]) == 1
}

func loadAuthToken(path string, log *slog.Logger) (authToken, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err := createAuthTokenFile(path); err != nil {
			return authToken{}, fmt.Errorf("creating the auth token file %s: %w", path, err)
		}
		content, err = os.ReadFile(path)
	}
	if err != nil {
		return authToken{}, fmt.Errorf("reading the auth token file: %w", err)
	}
	value := strings.TrimSpace(string(text.Decode(content)))
	if value == "" || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return authToken{}, fmt.Errorf("the auth token file %s must hold one line of printable ASCII: delete it to have one made", path)
	}
	if value != string(content) {
		log.Warn("the auth token file has a line break, spaces or a byte order mark around its value: the proxy ignores them, but AWS SDKs that read the file will fail", "file", path)
	}
	return newAuthToken(value), nil
}

// createAuthTokenFile makes the file appear whole, and never replaces one. Its group
// may read it, because the application's container may run as another user.
func createAuthTokenFile(path string) error {
	temp, err := os.CreateTemp(filepath.Dir(path), ".auth-token-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.WriteString(rand.Text())
	if err := errors.Join(err, temp.Chmod(0o640), temp.Close()); err != nil {
		return err
	}
	if err := os.Link(temp.Name(), path); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
