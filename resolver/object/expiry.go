package object

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
)

// parseExpiry takes a date to mean its start in UTC. A mistake is only a warning, since the
// annotation never refuses a token.
func (o *Object) parseExpiry(meta metav1.Object) {
	text, annotated := meta.GetAnnotations()[v1alpha1.AnnotationExpires]
	if !annotated {
		return
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if at, err := time.Parse(layout, strings.TrimSpace(text)); err == nil {
			o.Expires = &at
			return
		}
	}
	o.warn(CodeInvalidExpiry, "metadata.annotations."+v1alpha1.AnnotationExpires,
		"is %.40q, which is ignored: write YYYY-MM-DD, or a time such as 2030-01-31T12:00:00Z", text)
}
