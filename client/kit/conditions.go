package kit

import (
	"errors"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/client"
)

// NotReady turns an error into Azure Service Operator's Ready condition. It
// reports false unless the error is the broker's, even if an SDK has wrapped it.
// The caller sets the generation and the time.
func NotReady(err error) (v1alpha1.Condition, bool) {
	failure, ok := errors.AsType[*client.Error](err)
	if !ok {
		return v1alpha1.Condition{}, false
	}
	return v1alpha1.Condition{
		Condition: condition(v1alpha1.ConditionReady, metav1.ConditionFalse, readyReason(failure.Reason), failure.Error()),
		Severity:  severity(failure),
	}, true
}

// readyReason uses Azure Service Operator's word where it has one.
func readyReason(reason brokerv1.Reason) string {
	switch reason {
	case "":
		return "BrokerUnavailable"
	case brokerv1.ReasonCredentialNotFound:
		return "SecretNotFound"
	case brokerv1.ReasonOwnerNotFound:
		return "WaitingForOwner"
	}
	var camel strings.Builder
	for _, word := range strings.FieldsFunc(string(reason), func(r rune) bool { return r == '_' }) {
		camel.WriteString(word[:1] + strings.ToLower(word[1:]))
	}
	return camel.String()
}

func severity(failure *client.Error) v1alpha1.Severity {
	switch failure.Reason {
	case brokerv1.ReasonNamespaceNotFound, brokerv1.ReasonOwnerNotFound, brokerv1.ReasonCredentialNotFound:
		return v1alpha1.SeverityWarning
	case brokerv1.ReasonCloudRefused: // Both clouds refuse a new credential for a while.
		return v1alpha1.SeverityWarning
	}
	if failure.Refused() {
		return v1alpha1.SeverityError
	}
	return v1alpha1.SeverityWarning
}

// PrincipalConditions turns the error of [Kit.AWS], or its absence, into Cluster
// API Provider AWS's PrincipalUsageAllowed and PrincipalCredentialRetrieved. The
// caller sets the generation and the time.
func PrincipalConditions(err error) []metav1.Condition {
	const usage, retrieved = "PrincipalUsageAllowed", "PrincipalCredentialRetrieved"
	allowed := condition(usage, metav1.ConditionTrue, usage, "")
	if err == nil {
		return []metav1.Condition{allowed, condition(retrieved, metav1.ConditionTrue, retrieved, "")}
	}
	var reason brokerv1.Reason
	if failure, ok := errors.AsType[*client.Error](err); ok {
		reason = failure.Reason
	}
	switch reason {
	case brokerv1.ReasonCloudRefused, brokerv1.ReasonCloudUnavailable: // The broker calls STS only for what it allows.
	case brokerv1.ReasonSourceNotAllowed:
		allowed = condition(usage, metav1.ConditionFalse, "SourcePrincipalUsageUnauthorized", err.Error())
	case brokerv1.ReasonNamespaceNotAllowed, brokerv1.ReasonCallerNotGranted, brokerv1.ReasonIdentityNotGranted,
		brokerv1.ReasonCredentialDisabled, brokerv1.ReasonAccountMismatch:
		allowed = condition(usage, metav1.ConditionFalse, "PrincipalUsageUnauthorized", err.Error())
	default:
		allowed = condition(usage, metav1.ConditionUnknown, "PrincipalUsageUnknown", err.Error())
	}
	return []metav1.Condition{allowed, condition(retrieved, metav1.ConditionFalse, "PrincipalCredentialRetrievalFailed", err.Error())}
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
}

// RetryAfter says when to reconcile again after an error. A reconciler must poll
// even after a refusal, because it cannot watch the Secret or the identity that
// would lift it.
func RetryAfter(err error) time.Duration {
	failure, ok := errors.AsType[*client.Error](err)
	switch {
	case !ok:
		return time.Second
	case severity(failure) == v1alpha1.SeverityError:
		return max(failure.RetryAfter, time.Minute)
	default:
		return max(failure.RetryAfter, 10*time.Second)
	}
}
