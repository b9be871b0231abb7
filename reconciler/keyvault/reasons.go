package keyvault

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// A reason is why Ready is what it is. The kit adds those for the broker's refusals.
type reason string

const (
	succeeded reason = "Succeeded"

	queued      reason = "Queued"
	reconciling reason = "Reconciling"
	purging     reason = "Purging"

	waitingForOwner         reason = "WaitingForOwner"
	waitingForConfigMap     reason = "WaitingForConfigMap"
	resourceGroupNotFound   reason = "ResourceGroupNotFound"
	azureResourceNotFound   reason = "AzureResourceNotFound"
	nothingToRecover        reason = "NothingToRecover"
	nameUnavailable         reason = "NameUnavailable"
	deletedVaultsUnreadable reason = "DeletedVaultsUnreadable"
	azureRefused            reason = "AzureRefused"
	azureUnavailable        reason = "AzureUnavailable"
	kubernetesUnavailable   reason = "KubernetesUnavailable"

	softDeleted            reason = "SoftDeleted"
	deletedElsewhere       reason = "DeletedElsewhere"
	purgeRefused           reason = "PurgeRefused"
	ownedByAnother         reason = "OwnedByAnother"
	adoptionRefused        reason = "AdoptionRefused"
	immutableField         reason = "ImmutableField"
	firewallOpen           reason = "FirewallOpen"
	settingsRejected       reason = "SettingsRejected"
	subscriptionMismatch   reason = "SubscriptionMismatch"
	resourceGroupMismatch  reason = "ResourceGroupMismatch"
	limitExceeded          reason = "LimitExceeded"
	invalidReconcilePolicy reason = "InvalidReconcilePolicy"
)

var severities = map[reason]v1alpha1.Severity{
	queued:      v1alpha1.SeverityInfo,
	reconciling: v1alpha1.SeverityInfo,
	purging:     v1alpha1.SeverityInfo,

	waitingForOwner:         v1alpha1.SeverityWarning,
	waitingForConfigMap:     v1alpha1.SeverityWarning,
	resourceGroupNotFound:   v1alpha1.SeverityWarning,
	azureResourceNotFound:   v1alpha1.SeverityWarning,
	nothingToRecover:        v1alpha1.SeverityWarning,
	nameUnavailable:         v1alpha1.SeverityWarning,
	deletedVaultsUnreadable: v1alpha1.SeverityWarning,
	azureRefused:            v1alpha1.SeverityWarning,
	azureUnavailable:        v1alpha1.SeverityWarning,
	kubernetesUnavailable:   v1alpha1.SeverityWarning,

	softDeleted:            v1alpha1.SeverityError,
	deletedElsewhere:       v1alpha1.SeverityError,
	purgeRefused:           v1alpha1.SeverityError,
	ownedByAnother:         v1alpha1.SeverityError,
	adoptionRefused:        v1alpha1.SeverityError,
	immutableField:         v1alpha1.SeverityError,
	firewallOpen:           v1alpha1.SeverityError,
	settingsRejected:       v1alpha1.SeverityError,
	subscriptionMismatch:   v1alpha1.SeverityError,
	resourceGroupMismatch:  v1alpha1.SeverityError,
	limitExceeded:          v1alpha1.SeverityError,
	invalidReconcilePolicy: v1alpha1.SeverityError,
}

func isOwnReason(text string) bool {
	_, ok := severities[reason(text)]
	return ok || reason(text) == succeeded
}

// because returns the Ready condition that has this reason.
func (r reason) because(format string, args ...any) v1alpha1.Condition {
	ready := v1alpha1.Condition{Condition: metav1.Condition{
		Type:    v1alpha1.ConditionReady,
		Status:  metav1.ConditionTrue,
		Reason:  string(r),
		Message: fmt.Sprintf("%.4000s", fmt.Sprintf(format, args...)), // An API server's error can quote a whole object.
	}}
	if r != succeeded {
		ready.Status, ready.Severity = metav1.ConditionFalse, severities[r]
	}
	return ready
}
