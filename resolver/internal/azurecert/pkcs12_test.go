package azurecert

import (
	"context"
	"crypto/rand"
	"errors"
	"testing"
	"time"

	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
)

func TestTheWorkOnHiddenRoundsEnds(t *testing.T) {
	namespace := rand.Text()
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := Parse(ctx, namespace, fx.EndlessPKCS12(), ""); !errors.Is(err, ErrTemporary) {
		t.Fatalf("got %v, want a time-out", err)
	}
	// A namespace opens one file at a time.
	cert, key := fx.ClientCertificate()
	_, err := Parse(t.Context(), namespace, testenv.Must(pkcs12.Modern2023.Encode(key, cert, nil, "")), "")
	testenv.NoError(t, err)
}

func TestAFileThatSpendsItsTimeIsNotTriedAgain(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
	defer cancel()
	if _, err := openInChild(ctx, pkcs12File{Data: fx.EndlessPKCS12()}, 0); !errors.Is(err, errTooMuchWork) {
		t.Errorf("got %v", err)
	}
}
