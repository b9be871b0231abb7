package outbound

import (
	"context"
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/internal/plan"
	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/internal/tokenfile"
)

// Assertions returns a new JWT for a federation, or a refusal.
type Assertions func(context.Context, *plan.Federation) (secret.Value, error)

// DescribeTrust says what a cloud must trust to accept an assertion.
func DescribeTrust(assertion secret.Value, f *plan.Federation) string {
	issuer, subject := tokenfile.Names(assertion)
	return fmt.Sprintf("issuer %.200q, subject %.400q and audience %.200q", issuer, subject, strings.Join(f.Audiences, ","))
}
