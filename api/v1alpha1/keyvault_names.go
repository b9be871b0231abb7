package v1alpha1

// Annotations in which a controller records what an object has used. They are
// not in the status, so that they survive a restore or a move.
const (
	// AnnotationSubscription pins an object to an Azure subscription.
	AnnotationSubscription = "serviceoperator.azure.com/subscription"
	// AnnotationLastCredential names the Secret last used. It is absent for the global credential.
	AnnotationLastCredential = "credbroker.dev/last-credential"
	// AnnotationResourceID is set once an object owns its Azure resource.
	AnnotationResourceID = "serviceoperator.azure.com/resource-id"
	// AnnotationAccount pins an object to an AWS account.
	AnnotationAccount = "credbroker.dev/account"
)

// Annotations that people set on a KeyVault.
const (
	// AnnotationReconcilePolicy is "manage", "skip" or "detach-on-delete". On a
	// Namespace it sets the default.
	AnnotationReconcilePolicy = "serviceoperator.azure.com/reconcile-policy"
	// AnnotationAdopt, when "true", lets an object change a live vault that has no owner tag.
	AnnotationAdopt = "credbroker.dev/adopt"
	// AnnotationTakeOver, when "true", lets an object that has not yet owned its
	// vault adopt one that is tagged for another. It needs LabelAllowAdopt.
	AnnotationTakeOver = "credbroker.dev/take-over"
	// AnnotationConfirmPurge names, by its deletionDate, the one deleted vault that
	// may be purged although it is not tagged disposable.
	AnnotationConfirmPurge = "credbroker.dev/confirm-purge"
)

// Labels that widen, when "true", what the KeyVaults of a Namespace may do.
const (
	// LabelAllowPurge is the first guard of every purge.
	LabelAllowPurge = "credbroker.dev/allow-purge"
	// LabelAllowAdopt allows AnnotationAdopt with the global credential or a shared identity, and AnnotationTakeOver.
	LabelAllowAdopt = "credbroker.dev/allow-adopt"
)
