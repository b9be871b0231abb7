package folder

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/tokenfile"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// ServiceAccountToken implements resolver.Reader. It reads the file each time,
// since whatever writes it also rotates it.
func (r *Reader) ServiceAccountToken(_ context.Context, f *plan.Federation) (secret.Value, error) {
	account := "ServiceAccount/" + f.Namespace + "/" + f.ServiceAccount
	token, err := secret.Value{}, fs.ErrNotExist
	if dir := r.options.ServiceAccountTokens; dir != "" {
		token, err = tokenfile.Read(filepath.Join(dir, f.Namespace, f.ServiceAccount))
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return token, refusal.New(brokerv1.ReasonCredentialNotFound, account,
			"has no token: put one at %s/%s in the folder of --service-account-tokens", f.Namespace, f.ServiceAccount)
	case err != nil:
		return token, refusal.New(brokerv1.ReasonNotSynced, account, "has a token file that cannot be read: the broker's log says why").Because(err)
	}
	return token, nil
}

// accountsWithTokens returns a ServiceAccount for each NAMESPACE/NAME in dir.
func accountsWithTokens(dir string) (accounts []*object.Object) {
	if dir == "" {
		return nil
	}
	names, _ := fs.Glob(os.DirFS(dir), "*/*") // The pattern is valid.
	for _, name := range names {
		accounts = append(accounts, object.NewServiceAccount(&metav1.ObjectMeta{Namespace: path.Dir(name), Name: path.Base(name)}))
	}
	return accounts
}

// Issuer implements resolver.Reader.
func (r *Reader) Issuer(ctx context.Context, f *plan.Federation) string {
	token, _ := r.ServiceAccountToken(ctx, f)
	issuer, _ := tokenfile.Names(token)
	return issuer
}
