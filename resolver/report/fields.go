package report

import (
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// class says how a field's values affect access. A list has a value for each item, and a field
// that is absent or false has none.
type class int

const (
	// identifies is for a field that chooses an identity or what it may do, where no order can be
	// known. Any change is a gain. It is the class of every field that classes does not have.
	identifies class = iota
	// widens means that a value which is added is a gain, and one which is removed a loss.
	widens
	// narrows means that a value which is removed is a gain, and one which is added a loss.
	narrows
	// neutral changes give nobody anything.
	neutral
)

// These are not written in a manifest. They follow from the object, or from other objects.
const (
	// FactInEffect is that the object exists and is not disabled. It may be invalid: an API server
	// drops some of the mistakes that make a manifest so, and the rest then applies.
	FactInEffect = "(in effect)"
	FactValid    = "(valid)"
	// FactDeclared is that a Namespace has a manifest, and is not merely named by the objects in it.
	FactDeclared = "(declared)"
	// FactUsableAs has each kind of credential that a Secret is valid as.
	FactUsableAs = "(usable as)"
	// FactUnreadable has a digest of the manifests from which a tool makes a Secret.
	FactUnreadable = "(unreadable content)"
	// FactHidesGlobal is that a namespace's Secret, even an invalid one, keeps it from the global credential.
	FactHidesGlobal = "(hides the global credential)"
	// FactJumpRole is that only allowSources hands out a role, or that a broker may remember it as such.
	FactJumpRole = "(jump role)"
	// FactReservesClientID has a client ID that a tenant's Secret may not use with the broker's own
	// identity, or on the Entra endpoint.
	FactReservesClientID = "(reserves its client ID)"
	// FactStopsIdentity has the shared identities that a disabled Secret stops on the Entra endpoint.
	FactStopsIdentity = "(stops a shared identity)"
	// FactNamedForAudience has the identities that a token with Entra's own audience opens. * opens none.
	FactNamedForAudience = "(named for Entra's audience)"
	// FactControllerIdentity is that the broker cannot create a controller identity for all namespaces.
	FactControllerIdentity = "(controller identity)"
)

const (
	labelsPath      = "metadata.labels"
	annotationsPath = "metadata.annotations"
	allowedPath     = "spec.allowedNamespaces"
	createModePath  = "spec.properties.createMode"
	durationPath    = "spec.durationSeconds"
	externalIDPath  = "spec.externalID"
)

// classes has the fields for which some change is known to give nobody more. A new field needs no
// entry to be safe. These have none on purpose:
//   - A Namespace's labels. A selector that is kept elsewhere can ask for any label, or for its absence.
//   - Session policies. STS takes their union, so a further one can widen.
//   - A session's name, tags and source identity. IAM's policies can depend on them, or on their absence.
//   - All inside awsSession. A change can add to the union, or end a conflict with another grant.
var classes = map[string]class{
	FactInEffect:           widens,
	FactValid:              widens,
	FactDeclared:           widens,
	FactUsableAs:           widens,
	FactHidesGlobal:        narrows,
	FactJumpRole:           narrows,
	FactReservesClientID:   narrows,
	FactStopsIdentity:      narrows,
	FactNamedForAudience:   widens,
	FactControllerIdentity: narrows,

	labelsPath + "." + v1alpha1.LabelAllowAdopt: widens,
	labelsPath + "." + v1alpha1.LabelAllowPurge: widens,

	// Only these annotations and those under credbroker.dev/ are compared.
	annotationsPath + "." + v1alpha1.AnnotationDisabled:        neutral, // See FactInEffect.
	annotationsPath + "." + v1alpha1.AnnotationJumpRole:        neutral, // See FactJumpRole.
	annotationsPath + "." + v1alpha1.AnnotationExpires:         neutral,
	annotationsPath + "." + v1alpha1.AnnotationAdopt:           widens,
	annotationsPath + "." + v1alpha1.AnnotationTakeOver:        widens,
	annotationsPath + "." + v1alpha1.AnnotationConfirmPurge:    widens,
	annotationsPath + "." + v1alpha1.AnnotationReconcilePolicy: identifies,
	annotationsPath + "." + v1alpha1.AnnotationCredentialFrom:  identifies,

	// A controller writes these, so a cluster has them and its manifests do not.
	annotationsPath + "." + v1alpha1.AnnotationAccount:        neutral,
	annotationsPath + "." + v1alpha1.AnnotationLastCredential: neutral,

	// CallerGrant
	"spec.callers":               widens,
	"spec.namespaces":            widens,
	"spec.azure":                 widens,
	"spec.azure.allowGlobal":     widens,
	"spec.azure.allowIdentities": widens,
	"spec.azure.scopes":          widens,
	"spec.aws":                   widens,
	"spec.aws.allowSources":      widens,
	"spec.awsRoleIdentities":     widens,
	"spec.explainOnly":           narrows,
	"spec.allowEnrollment":       widens,
	"spec.allowSTSEndpoint":      widens,
	"spec.allowEntraEndpoint":    widens,
	"spec.allowEntraAudience":    widens,
	"spec.allowStatus":           widens,

	"spec.logins":            neutral, // Its lists say all.
	"spec.logins.registries": widens,
	"spec.logins.clusters":   widens,
	"spec.logins.databases":  widens,
	"spec.loginsOnly":        narrows,
	"spec.awsSession":        narrows,

	// Identities
	allowedPath:              widens,
	durationPath:             widens,
	"spec.expirationSeconds": neutral, // That token is used once, and never handed out.
	"spec.additionalTenants": widens,

	// KeyVault
	createModePath:                                    widens,
	"spec.properties.sku":                             neutral,
	"spec.properties.sku.family":                      neutral,
	"spec.properties.sku.name":                        neutral,
	"spec.properties.accessPolicies":                  widens,
	"spec.properties.enabledForDeployment":            widens,
	"spec.properties.enabledForDiskEncryption":        widens,
	"spec.properties.enabledForTemplateDeployment":    widens,
	"spec.properties.enablePurgeProtection":           narrows,
	"spec.properties.enableSoftDelete":                neutral, // It can only be true.
	"spec.properties.networkAcls":                     narrows,
	"spec.properties.networkAcls.ipRules":             widens,
	"spec.properties.networkAcls.virtualNetworkRules": widens,

	// A Secret's keys. A new password proves the same identity, so only its presence is compared.
	"AZURE_CLIENT_CERTIFICATE_PASSWORD": neutral,
	"SecretAccessKey":                   neutral,
	"secretAccessKey":                   neutral,
	"SessionToken":                      neutral,
	"sessionToken":                      neutral,
}

// isHidden reports whether a field's values must not be shown. That goes for every key of a
// Secret, since people paste a password under the wrong one.
func isHidden(field string) bool {
	return field == externalIDPath || field == FactUnreadable || !strings.ContainsAny(field, ".(")
}
