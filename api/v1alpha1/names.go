package v1alpha1

// Kinds.
const (
	KindCallerGrant                  = "CallerGrant"
	KindAzureResourceGroup           = "AzureResourceGroup"
	KindAzureSharedIdentity          = "AzureSharedIdentity"
	KindAWSClusterControllerIdentity = "AWSClusterControllerIdentity"
	KindAWSClusterStaticIdentity     = "AWSClusterStaticIdentity"
	KindAWSClusterRoleIdentity       = "AWSClusterRoleIdentity"
	KindAWSServiceAccountIdentity    = "AWSServiceAccountIdentity"
)

// ControllerIdentityName is the name of the one AWSClusterControllerIdentity.
const ControllerIdentityName = "default"

// Annotations that the broker reads.
const (
	// AnnotationCredentialFrom, on a resource or its resource group, names the
	// Secret to use, in the same namespace.
	AnnotationCredentialFrom = "serviceoperator.azure.com/credential-from"

	// AnnotationDisabled, on a Secret, an identity or a CallerGrant, stops the broker
	// from using it. On a Namespace it stops every credential for that namespace. Its
	// value is free text for people: only removing it turns the object back on.
	AnnotationDisabled = "credbroker.dev/disabled"

	// AnnotationJumpRole, on an AWSClusterRoleIdentity, says whether it is a source while no
	// role names it. A role that was a source stays one until this is "false".
	AnnotationJumpRole = "credbroker.dev/jump-role"

	// AnnotationExpires says when a Secret or an identity stops working, as a date or an RFC 3339
	// time. It leads to warnings, and never to a refusal.
	AnnotationExpires = "credbroker.dev/expires"
)

// ConditionReady is the type of the condition that says whether an object works.
const ConditionReady = "Ready"

// ConditionJumpRole is the type of the condition that records that a role is, or was, the source of
// another, so that it stays one after a restart.
const ConditionJumpRole = "JumpRole"
