package vault

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A Reason is why Ready is what it is. The kit adds those for the broker's refusals.
type Reason string

// Severities has every Reason.
var Severities = map[Reason]v1alpha1.Severity{}

func newReason(r Reason, severity v1alpha1.Severity) Reason {
	Severities[r] = severity
	return r
}

// The reasons.
var (
	Succeeded = newReason("Succeeded", "")

	Queued      = newReason("Queued", v1alpha1.SeverityInfo)
	Reconciling = newReason("Reconciling", v1alpha1.SeverityInfo)
	Purging     = newReason("Purging", v1alpha1.SeverityInfo)

	WaitingForOwner         = newReason("WaitingForOwner", v1alpha1.SeverityWarning)
	WaitingForConfigMap     = newReason("WaitingForConfigMap", v1alpha1.SeverityWarning)
	ResourceGroupNotFound   = newReason("ResourceGroupNotFound", v1alpha1.SeverityWarning)
	AzureResourceNotFound   = newReason("AzureResourceNotFound", v1alpha1.SeverityWarning)
	NothingToRecover        = newReason("NothingToRecover", v1alpha1.SeverityWarning)
	NameUnavailable         = newReason("NameUnavailable", v1alpha1.SeverityWarning)
	DeletedVaultsUnreadable = newReason("DeletedVaultsUnreadable", v1alpha1.SeverityWarning)
	AzureRefused            = newReason("AzureRefused", v1alpha1.SeverityWarning)
	AzureUnavailable        = newReason("AzureUnavailable", v1alpha1.SeverityWarning)
	KubernetesUnavailable   = newReason("KubernetesUnavailable", v1alpha1.SeverityWarning)

	SoftDeleted            = newReason("SoftDeleted", v1alpha1.SeverityError)
	DeletedElsewhere       = newReason("DeletedElsewhere", v1alpha1.SeverityError)
	PurgeRefused           = newReason("PurgeRefused", v1alpha1.SeverityError)
	OwnedByAnother         = newReason("OwnedByAnother", v1alpha1.SeverityError)
	AdoptionRefused        = newReason("AdoptionRefused", v1alpha1.SeverityError)
	ImmutableField         = newReason("ImmutableField", v1alpha1.SeverityError)
	FirewallOpen           = newReason("FirewallOpen", v1alpha1.SeverityError)
	SettingsRejected       = newReason("SettingsRejected", v1alpha1.SeverityError)
	SubscriptionMismatch   = newReason("SubscriptionMismatch", v1alpha1.SeverityError)
	ResourceGroupMismatch  = newReason("ResourceGroupMismatch", v1alpha1.SeverityError)
	LimitExceeded          = newReason("LimitExceeded", v1alpha1.SeverityError)
	InvalidReconcilePolicy = newReason("InvalidReconcilePolicy", v1alpha1.SeverityError)
)

// Because returns the Ready condition that has this reason.
func (r Reason) Because(format string, args ...any) v1alpha1.Condition {
	ready := v1alpha1.Condition{Condition: metav1.Condition{
		Type:    v1alpha1.ConditionReady,
		Status:  metav1.ConditionTrue,
		Reason:  string(r),
		Message: fmt.Sprintf("%.4000s", fmt.Sprintf(format, args...)), // An API server's error can quote a whole object.
	}}
	if r != Succeeded {
		ready.Status, ready.Severity = metav1.ConditionFalse, Severities[r]
	}
	return ready
}
