package outbound

import (
	"context"
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/tokenfile"
	"github.com/credbroker/credbroker/resolver/plan"
)

// Assertions returns a new JWT for a federation, or a refusal. It may wait for key's
// turn, so it must not be called inside Client.Call.
type Assertions func(ctx context.Context, key string, f *plan.Federation) (secret.Value, error)

// AdviseOnIssuer is the advice for a cloud that could not fetch the keys of an assertion's issuer.
func AdviseOnIssuer(assertion secret.Value) string {
	issuer, _ := tokenfile.Names(assertion)
	return fmt.Sprintf("it could not reach the issuer %.200q: try again; if it lasts, check that the issuer's discovery document and keys are public", issuer)
}

// DescribeTrust says what a cloud must trust to accept an assertion.
func DescribeTrust(assertion secret.Value, f *plan.Federation) string {
	issuer, subject := tokenfile.Names(assertion)
	return fmt.Sprintf("issuer %.200q, subject %.400q and audience %.200q", issuer, subject, strings.Join(f.Audiences, ","))
}
