// Package misplaced finds an annotation that was misspelt, or written as a label. Whoever wrote it
// believes that it holds, so the default must not take its place.
package misplaced

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/internal/text"
)

// Check returns an error if an object lacks an annotation, and has a key that was meant as it.
func Check(object metav1.Object, annotation string) error {
	if _, ok := object.GetAnnotations()[annotation]; ok {
		return nil
	}
	if key := nearest(object.GetLabels(), annotation); key != "" {
		return fmt.Errorf("has the label %.320q: write the annotation %s in its place", key, annotation)
	}
	if key := nearest(object.GetAnnotations(), annotation); key != "" {
		return fmt.Errorf("has the annotation %.320q: spell it %s", key, annotation)
	}
	return nil
}

func nearest(entries map[string]string, annotation string) string {
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if IsMeantAs(key, annotation) {
			return key
		}
	}
	return ""
}

// IsMeantAs reports whether a key is nearly a known one, apart from its prefix.
func IsMeantAs(key, known string) bool {
	return text.IsTypoOf(strings.ToLower(path.Base(key)), path.Base(known))
}
