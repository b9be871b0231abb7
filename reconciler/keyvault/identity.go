package keyvault

import (
	"cmp"

	"github.com/golang-jwt/jwt/v5"
	"github.com/google/uuid"

	"github.com/credbroker/credbroker/client"
)

// tenantGUID returns the ID of a token's tenant. A credential may name its tenant
// by a domain, which ARM refuses, and then only the token has the ID.
func tenantGUID(token *client.Token) string {
	tenant := token.Identity.GetTenantId()
	if uuid.Validate(tenant) == nil {
		return tenant
	}
	// The token came from the broker, so it needs no verifying. If it has no ID, ARM's refusal names the field.
	claims := jwt.MapClaims{}
	_, _, _ = jwt.NewParser().ParseUnverified(token.Reveal().GetAzure().GetAccessToken(), claims)
	id, _ := claims["tid"].(string)
	return cmp.Or(id, tenant)
}
