package keyvault

import (
	"testing"
	"time"

	"github.com/credbroker/credbroker/reconciler/keyvault/internal/vault"
)

func TestAnErrorThatNeedsAPersonWaitsForTheSyncPeriod(t *testing.T) {
	for why, retried := range map[vault.Reason]bool{vault.SettingsRejected: false, vault.ImmutableField: false, vault.PurgeRefused: false, vault.AzureUnavailable: true} {
		wait := newObjectState("").requeueDelay(outcome{ready: why.Because("")}, nil, time.Hour)
		if retried != (wait < 50*time.Minute) {
			t.Errorf("%s waits for %v", why, wait)
		}
	}
}

func TestAStalledCacheIsPolledWithBackoffAndReported(t *testing.T) {
	state := newObjectState("")
	var last outcome
	tries := 0
	for waited := time.Duration(0); waited < 10*time.Minute; tries++ {
		last = state.staleOutcome("A watch has stalled.")
		waited += last.after
	}
	if tries < 10 || tries > 25 {
		t.Errorf("%d tries in ten minutes", tries)
	}
	if last.ready.Reason != string(vault.KubernetesUnavailable) {
		t.Errorf("Ready ends as %q", last.ready.Reason)
	}
}
