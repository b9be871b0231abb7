package keyvault

import (
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestAWokenObjectThatNeverReturnsLeavesNothingBehind(t *testing.T) {
	first, second := types.NamespacedName{Name: "first"}, types.NamespacedName{Name: "second"}
	var woken types.NamespacedName
	s := newSeats(1, func(name types.NamespacedName) { woken = name })
	if !s.take("vault", first) || s.take("vault", second) {
		t.Fatal("the one seat did not go to the first alone")
	}
	s.leave("vault")
	if woken != second || len(s.rows) > 0 {
		t.Errorf("%v was woken, and %d rows are left", woken, len(s.rows))
	}
}
