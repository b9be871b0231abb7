package client

import (
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
)

func TestTheLeastRecentlyUsedTokenMakesRoom(t *testing.T) {
	held := newHeldTokens(2)
	slots := map[string]*slot{}
	for _, namespace := range []string{"a", "b", "a", "c"} {
		slots[namespace] = held.slot(&brokerv1.Target{Namespace: namespace}, nil)
		held.keep(slots[namespace], &Token{})
	}
	for namespace, want := range map[string]bool{"a": true, "b": false, "c": true} {
		if token, _ := held.standIn(slots[namespace]); (token != nil) != want {
			t.Errorf("%s is held: %v", namespace, !want)
		}
	}
	if len(held.slots) != 2 || held.recent.Len() != 2 {
		t.Errorf("%d slots, %d in the list", len(held.slots), held.recent.Len())
	}
}
