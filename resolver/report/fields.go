package report

import (
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver/object"
)

// class says how a field's values affect access. A list has a value for each item, and a field
// that is absent or false has none.
type class int

const (
	// identifies is for a field that chooses an identity or what it may do, where no order can be
	// known. Any change is a gain. It is also the class of a field that this file does not have.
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

// classes has every field of every kind. A test compares it with the CRDs.
var classes = map[string]class{
	FactInEffect:           widens,
	FactValid:              widens,
	FactDeclared:           widens,
	FactUsableAs:           widens,
	FactUnreadable:         identifies,
	FactHidesGlobal:        narrows,
	FactJumpRole:           narrows,
	FactReservesClientID:   narrows,
	FactStopsIdentity:      narrows,
	FactNamedForAudience:   widens,
	FactControllerIdentity: narrows,

	// A selector that is kept elsewhere can ask for any label of a Namespace, or for its absence.
	labelsPath: identifies,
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

	// Any change inside can add to the union of policies, or end a conflict with another grant.
	"spec.awsSession":                 narrows,
	"spec.awsSession.inlinePolicy":    identifies,
	"spec.awsSession.policyARNs":      identifies,
	"spec.awsSession.durationSeconds": identifies,

	// Identities. STS takes the union of session policies, so a further one can widen. IAM's
	// policies can depend on a session's name, tags and source identity, or on their absence.
	allowedPath:                   widens,
	"spec.roleARN":                identifies,
	"spec.sessionName":            identifies,
	durationPath:                  widens,
	"spec.inlinePolicy":           identifies,
	"spec.policyARNs":             identifies,
	externalIDPath:                identifies,
	"spec.sourceIdentityRef":      identifies,
	"spec.sourceIdentityRef.kind": identifies,
	"spec.sourceIdentityRef.name": identifies,
	"spec.tags":                   identifies,
	"spec.transitiveTags":         identifies,
	"spec.sourceIdentity":         identifies,
	"spec.secretRef":              identifies,
	"spec.secretRef.name":         identifies,
	"spec.secretRef.namespace":    identifies,
	"spec.partition":              identifies,
	"spec.serviceAccountName":     identifies,
	"spec.audiences":              identifies,
	"spec.expirationSeconds":      neutral, // That token is used once, and never handed out.
	"spec.tenantID":               identifies,
	"spec.clientID":               identifies,
	"spec.additionalTenants":      widens,

	// KeyVault and AzureResourceGroup
	"spec.azureName":                                  identifies,
	"spec.location":                                   identifies,
	"spec.owner":                                      identifies,
	"spec.owner.name":                                 identifies,
	"spec.owner.armId":                                identifies,
	"spec.properties":                                 identifies,
	createModePath:                                    widens,
	"spec.properties.tenantId":                        identifies,
	"spec.properties.tenantIdFromConfig":              identifies,
	"spec.properties.tenantIdFromConfig.name":         identifies,
	"spec.properties.tenantIdFromConfig.key":          identifies,
	"spec.properties.sku":                             neutral,
	"spec.properties.sku.family":                      neutral,
	"spec.properties.sku.name":                        neutral,
	"spec.properties.accessPolicies":                  widens,
	"spec.properties.enableRbacAuthorization":         identifies,
	"spec.properties.enabledForDeployment":            widens,
	"spec.properties.enabledForDiskEncryption":        widens,
	"spec.properties.enabledForTemplateDeployment":    widens,
	"spec.properties.enablePurgeProtection":           narrows,
	"spec.properties.enableSoftDelete":                neutral, // It can only be true.
	"spec.properties.softDeleteRetentionInDays":       identifies,
	"spec.properties.publicNetworkAccess":             identifies,
	"spec.properties.networkAcls":                     narrows,
	"spec.properties.networkAcls.bypass":              identifies,
	"spec.properties.networkAcls.defaultAction":       identifies,
	"spec.properties.networkAcls.ipRules":             widens,
	"spec.properties.networkAcls.virtualNetworkRules": widens,

	// A Secret's keys. A new password proves the same identity, so only its presence is compared.
	"AZURE_SUBSCRIPTION_ID":                    identifies,
	"AZURE_TENANT_ID":                          identifies,
	object.KeyClientID:                         identifies,
	"AZURE_CLIENT_SECRET":                      identifies,
	"AZURE_CLIENT_CERTIFICATE":                 identifies,
	"AZURE_CLIENT_CERTIFICATE_PASSWORD":        neutral,
	"AZURE_USER_ASSIGNED_IDENTITY_CREDENTIALS": identifies,
	"USE_WORKLOAD_IDENTITY_AUTH":               identifies,
	object.KeyAuthMode:                         identifies,
	object.KeyServiceAccount:                   identifies,
	object.KeyAdditionalTenants:                identifies,
	object.KeySharedIdentity:                   identifies,
	object.KeyAuthorityHost:                    identifies,
	object.KeyARMEndpoint:                      identifies,
	object.KeyARMAudience:                      identifies,
	"AccessKeyID":                              identifies,
	"accessKeyID":                              identifies,
	"SecretAccessKey":                          neutral,
	"secretAccessKey":                          neutral,
	"SessionToken":                             neutral,
	"sessionToken":                             neutral,
}

// isHidden reports whether a field's values must not be shown. That goes for every key of a
// Secret, since people paste a password under the wrong one.
func isHidden(field string) bool {
	return field == externalIDPath || field == FactUnreadable || !strings.ContainsAny(field, ".(")
}
