package keyvault

import (
	"testing"
	"time"
)

func TestWhatOnlyAPersonCanMendWaitsForTheSyncPeriod(t *testing.T) {
	for why, hot := range map[reason]bool{settingsRejected: false, immutableField: false, purgeRefused: false, azureUnavailable: true} {
		p := &pass{reconciler: &reconciler{options: Options{SyncPeriod: time.Hour}}, memo: &memo{}}
		if wait := p.nextVisit(outcome{ready: why.because("")}, nil); hot != (wait < 50*time.Minute) {
			t.Errorf("%s waits for %v", why, wait)
		}
	}
}
