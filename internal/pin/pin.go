// Package pin holds the rule that a running program keeps its identity, or stops.
package pin

import (
	"fmt"
	"strings"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// Check returns why a program whose last token was previous's must not get next's, or nil. A
// rotation passes, even to another client or role. previous is nil before the first token.
func Check(previous, next *brokerv1.Identity) error {
	const fix = "restore the credential, or restart the program to accept the change"
	switch {
	case previous == nil:
		return nil
	case previous.GetLastCredential() != "" && next.GetLastCredential() == "":
		return fmt.Errorf("this program used %s, and would now get the global credential: %s", previous.GetSource(), fix)
	case !strings.EqualFold(location(previous), location(next)):
		return fmt.Errorf("this program works in %s, but %s is in %s: %s", location(previous), next.GetSource(), location(next), fix)
	}
	return nil
}

func location(identity *brokerv1.Identity) string {
	if subscription := identity.GetSubscriptionId(); subscription != "" {
		return "subscription " + subscription
	}
	return "account " + identity.GetAccountId()
}
