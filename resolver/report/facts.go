package report

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/internal/strict"
	"github.com/credbroker/credbroker/resolver/object"
)

// facts are the values of an object's fields, by path.
type facts map[string][]string

const (
	// present is the value of a field that says only that something is so.
	present = "true"
	// selectorPrefix starts the value of a selector, and conditionSeparator divides its conditions.
	selectorPrefix, conditionSeparator = "namespaces labelled ", ", "
)

func (f facts) add(path string, values ...string) { f[path] = append(f[path], values...) }

// factsOf returns all that the object under key contributes to a decision. There may be no such
// object, since other objects can make a role a jump role.
func (rp *Report) factsOf(key object.Key) facts {
	f, o := facts{}, rp.input.declared[key]
	if key.Kind == v1alpha1.KindAWSClusterRoleIdentity && rp.inventory.IsSource(cmp.Or(o, &object.Object{Key: key})) {
		f.add(FactJumpRole, present)
	}
	if o == nil {
		return f
	}
	rp.addRestrictions(f, o)
	if !rp.isInEffect(o) {
		return f
	}
	f.add(FactInEffect, present)
	if len(o.Problems) == 0 {
		f.add(FactValid, present)
	}
	if o.Manifest != nil {
		f.addManifest(o)
	}
	if set, field := o.Admitted(); set != nil {
		f[field] = namespaceValues(set)
	}
	switch {
	case o.Key.Kind == object.KindNamespace && o.Manifest != nil:
		f.add(FactDeclared, present)
	case o.Grant != nil && o.Grant.Azure != nil:
		for _, name := range o.Grant.Azure.AllowIdentities {
			if rp.resolver.For(resolver.EntraAudience).Allows(o.Grant, "", object.Key{Kind: v1alpha1.KindAzureSharedIdentity, Name: name}, false) {
				f.add(FactNamedForAudience, name)
			}
		}
	case o.Secret != nil:
		f.addSecret(o)
		f.add(FactUsableAs, rp.usesOf(o)...)
	case o.Identity != nil && o.Identity.Role != nil:
		f[durationPath] = []string{fmt.Sprint(o.Identity.Role.DurationSeconds)} // with its default
	}
	return f
}

// addRestrictions adds what an object prevents merely by existing.
func (rp *Report) addRestrictions(f facts, o *object.Object) {
	switch {
	case o.Key.Kind == v1alpha1.KindAWSClusterRoleIdentity && o.JumpRole != object.Lifted:
		f.add(FactJumpRole, "not lifted")
	case o.Key == object.ControllerIdentityKey:
		f.add(FactControllerIdentity, present)
	case o.AzureIdentity != nil:
		f.add(FactReservesClientID, o.AzureIdentity.ClientID)
	case o.Key == rp.input.globalSecret && rp.resolver.Config().SharingFlag() != "":
		f.add(FactReservesClientID, present)
	case o.Secret != nil && o.Key.Name == object.NamespaceSecretName:
		f.add(FactHidesGlobal, present)
	}
	if o.Secret == nil || !o.Disabled {
		return
	}
	for _, q := range o.PossibleQueries() {
		if q.Value != "" { // It is a client ID, or an identity's name.
			f.add(FactStopsIdentity, q.Value)
		}
	}
	if o.Unreadable != nil && o.Unreadable.MayHoldCredential {
		f.add(FactStopsIdentity, "unknown")
	}
}

func (rp *Report) isInEffect(o *object.Object) bool {
	switch {
	case o.Key.Kind == object.KindKeyVault: // It cannot be disabled.
		return true
	case o.Disabled || o.Owner != nil: // An owner only chooses among the Secrets that a caller can name anyway.
		return false
	case o.Secret != nil:
		return len(rp.usesOf(o)) > 0
	case o.Grant != nil: // The right to explain is no access.
		return !resolver.OnlyExplains(o.Grant)
	}
	return true
}

// usesOf returns every way in which a Secret could be used, since what names it may be kept elsewhere.
func (rp *Report) usesOf(o *object.Object) (uses []string) {
	if u := o.Unreadable; u != nil && (rp.input.placeholders[o.Key] != nil || u.MayHoldCredential) {
		uses = append(uses, "unknown")
	}
	try := func(use string, problems object.Problems) {
		if problems.MayEnd() {
			uses = append(uses, use)
		}
	}
	_, problems := o.Secret.AsTenantCredential(context.Background())
	try("an Azure credential", problems)
	_, problems = o.Secret.AsSharedIdentitySecret(context.Background())
	try("a shared identity's Secret", problems)
	_, problems = o.Secret.AsStaticKeys()
	try("AWS keys", problems)
	if o.Key == rp.input.globalSecret {
		_, problems = o.Secret.AsGlobalCredential(context.Background())
		try("the global credential", problems)
	}
	return uses
}

func (f facts) addSecret(o *object.Object) {
	if o.Unreadable != nil {
		f.add(FactUnreadable, o.Unreadable.Digest)
	}
	for key, value := range o.Secret.Values() {
		switch {
		case value.Reveal() == "":
		case key == "AZURE_CLIENT_SECRET" || key == "AZURE_CLIENT_CERTIFICATE":
			f.add(key, present)
		default:
			f.add(key, value.Reveal())
		}
	}
}

func (f facts) addManifest(o *object.Object) {
	for key, value := range o.Manifest.GetLabels() {
		if path := strict.FieldPath(labelsPath, key); o.Key.Kind == object.KindNamespace && key != "kubernetes.io/metadata.name" {
			f.add(path, value)
		}
	}
	for key, value := range o.Manifest.GetAnnotations() {
		path := strict.FieldPath(annotationsPath, key)
		if _, classed := classes[path]; classed || strings.HasPrefix(key, v1alpha1.GroupVersion.Group+"/") {
			f.add(path, value)
		}
	}
	spec, _ := o.Manifest.Object["spec"].(map[string]any)
	_, admits := o.Admitted()
	for key, value := range spec {
		path := strict.FieldPath("spec", key)
		// A Namespace's spec has only finalizers, and a vault's tags only describe it.
		if path != admits && o.Key.Kind != object.KindNamespace && (path != "spec.tags" || o.Identity != nil) {
			f.addValue(path, value)
		}
	}
}

func (f facts) addValue(path string, value any) {
	switch value := value.(type) {
	case nil:
	case map[string]any:
		f.add(path, "{}")
		for key, inner := range value {
			f.addValue(strict.FieldPath(path, key), inner)
		}
	case []any:
		for _, item := range value {
			f.add(path, textOf(item))
		}
	default:
		if value != false && (path != createModePath || value != string(v1alpha1.CreateModeDefault)) {
			f.add(path, textOf(value))
		}
	}
}

func textOf(value any) string {
	if text, ok := value.(string); ok {
		return text
	}
	data, _ := json.Marshal(value) // It was decoded from JSON, and maps are written sorted.
	return string(data)
}

func namespaceValues(set *object.Namespaces) []string {
	values := slices.Clone(set.Listed())
	switch conditions, reachesOthers := set.Requirements(); {
	case len(conditions) > 0:
		return append(values, selectorPrefix+strings.Join(conditions, conditionSeparator))
	case reachesOthers:
		return append(values, "*")
	}
	return values
}

// beyond returns the values of a field that others do not include.
func beyond(path string, values, others []string) []string {
	has := make(map[string]bool, len(others))
	for _, other := range others {
		has[other] = true
	}
	isOrdered := classes[path] == widens && len(others) > 0
	return slices.DeleteFunc(slices.Clone(values), func(value string) bool {
		// A selector is the last of its field's values, and a duration the only one.
		return has[value] || isOrdered && (has["*"] && strings.HasPrefix(path, "spec.") || includes(path, others[len(others)-1], value))
	})
}

// includes reports whether wide gives all that narrow does.
func includes(path, wide, narrow string) bool {
	if path == durationPath {
		longer, _ := strconv.Atoi(wide)
		shorter, _ := strconv.Atoi(narrow)
		return shorter <= longer
	}
	few, isSelector := strings.CutPrefix(wide, selectorPrefix)
	many, bothAre := strings.CutPrefix(narrow, selectorPrefix)
	conditions := strings.Split(many, conditionSeparator)
	return isSelector && bothAre && !slices.ContainsFunc(strings.Split(few, conditionSeparator), func(condition string) bool {
		return !slices.Contains(conditions, condition)
	})
}

// compareFacts returns the fields that differ in a way that matters, sorted.
func compareFacts(before, after facts) (changes []FieldChange) {
	both := maps.Clone(before)
	maps.Copy(both, after)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		more, less := beyond(path, after[path], before[path]), beyond(path, before[path], after[path])
		class := classes[path]
		if class == neutral || len(more)+len(less) == 0 {
			continue
		}
		change := FieldChange{Field: path, Widens: class == identifies || class == widens && len(more) > 0 || class == narrows && len(less) > 0}
		if !isHidden(path) {
			change.Added, change.Removed = notIn(after[path], before[path]), notIn(before[path], after[path])
		}
		changes = append(changes, change)
	}
	return changes
}

func notIn(values, others []string) []string { return beyond("", values, others) }
