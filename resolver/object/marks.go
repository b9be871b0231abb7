package object

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/misplaced"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver/internal/strict"
)

// JumpRole is what a role itself says about being a source.
type JumpRole uint8

// What a role can say.
const (
	Unmarked JumpRole = iota
	// Marked and Lifted are an administrator's word, in v1alpha1.AnnotationJumpRole.
	Marked
	Lifted
	// Recorded is the broker's, in v1alpha1.ConditionJumpRole.
	Recorded
)

// IsSet reports whether the role is a source even if no other names it.
func (j JumpRole) IsSet() bool { return j == Marked || j == Recorded }

// knownKeys are the labels and annotations of ours, each in its place.
var knownKeys = map[string][]string{
	"label": {v1alpha1.LabelAllowPurge, v1alpha1.LabelAllowAdopt},
	"annotation": {
		v1alpha1.AnnotationDisabled, v1alpha1.AnnotationJumpRole, v1alpha1.AnnotationExpires, v1alpha1.AnnotationLastCredential,
		v1alpha1.AnnotationAccount, v1alpha1.AnnotationAdopt, v1alpha1.AnnotationTakeOver, v1alpha1.AnnotationConfirmPurge,
	},
}

// maxKeyWarnings bounds what a tenant's labels and annotations make the broker keep.
const maxKeyWarnings = 4

// readMarks reads the two annotations that take access away. Each also counts as a label, and
// misspelt, since whoever wrote it believes that it holds.
func (o *Object) readMarks(meta metav1.Object) {
	o.readStrayKeys("label", meta.GetLabels())
	o.readStrayKeys("annotation", meta.GetAnnotations())
	if _, ok := meta.GetAnnotations()[v1alpha1.AnnotationDisabled]; ok {
		o.Disabled, o.DisabledBy = true, "annotation "+v1alpha1.AnnotationDisabled
	}
	if value, ok := meta.GetAnnotations()[v1alpha1.AnnotationJumpRole]; ok && value == "false" {
		o.JumpRole = Lifted
	} else if ok {
		o.JumpRole = Marked
	}
}

func (o *Object) readStrayKeys(place string, entries map[string]string) {
	var stray []string
	for key := range entries {
		if isMeantAsOurs(key) && !slices.Contains(knownKeys[place], key) {
			stray = append(stray, key)
		}
	}
	slices.Sort(stray)
	for i, key := range stray {
		code, message := CodeUnknownKey, "is no "+place+" that credbroker reads: correct it, or remove it"
		switch {
		case misplaced.IsMeantAs(key, v1alpha1.AnnotationDisabled):
			o.Disabled, o.DisabledBy = true, place+" "+strict.FieldPath("", key)
			code, message = CodeMisplacedKey, "counts as the annotation "+v1alpha1.AnnotationDisabled+": write that, or remove this"
		case misplaced.IsMeantAs(key, v1alpha1.AnnotationJumpRole):
			o.JumpRole = Marked
			code, message = CodeMisplacedKey, "counts as the annotation "+v1alpha1.AnnotationJumpRole+"=true: write that, or remove this"
		}
		if i < maxKeyWarnings {
			o.warn(code, strict.FieldPath("metadata."+place+"s", key), "%s", message)
		}
	}
}

// isMeantAsOurs reports whether a key's prefix starts with credbroker, or nearly.
func isMeantAsOurs(key string) bool {
	prefix, _, hasPrefix := strings.Cut(key, "/")
	first, _, _ := strings.Cut(prefix, ".")
	return hasPrefix && text.IsTypoOf(strings.ToLower(first), "credbroker")
}

// ReadStatus reads the one part of a resource's status, as decoded from JSON, that affects a
// decision. Call it before o is published.
func (o *Object) ReadStatus(status any) {
	fields, _ := status.(map[string]any)
	conditions, _ := fields["conditions"].([]any)
	for _, item := range conditions {
		if condition, _ := item.(map[string]any); condition["type"] == v1alpha1.ConditionJumpRole && o.JumpRole == Unmarked {
			o.JumpRole = Recorded
		}
	}
}
