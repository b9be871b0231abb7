package plan_test

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/secret"
	"github.com/credbroker/credbroker/resolver/plan"
)

// The fields are found by reflection, so one that is added later fails this test
// until Key covers it.
func TestEveryFieldOfACredentialChangesItsKey(t *testing.T) {
	for _, c := range []interface{ Key() plan.Key }{&plan.Azure{}, &plan.AWS{}} {
		root := reflect.ValueOf(c).Elem()
		fill(t, root, 0)
		seen := map[plan.Key]string{c.Key(): "nothing"}
		vary(root, root.Type().Name(), func(field string, isOutsideKey bool) {
			other, collides := seen[c.Key()]
			switch {
			case isOutsideKey && !collides:
				t.Errorf("%s is in the key, so a change of policy would fetch again", field)
			case !isOutsideKey && collides:
				t.Errorf("changing %s gives the same key as changing %s", field, other)
			case !isOutsideKey:
				seen[c.Key()] = field
			}
		})
		if len(seen) < 10 {
			t.Errorf("only %d variations of %T were tried", len(seen), c)
		}
	}
}

func TestAMemoReturnsItsLastCredentialOnlyIfNothingDiffers(t *testing.T) {
	var original plan.Azure
	fill(t, reflect.ValueOf(&original).Elem(), 0)
	varied := original
	varied.Federation = new(*original.Federation)
	varied.Federation.Audiences = slices.Clone(original.Federation.Audiences)

	var memo plan.Memo
	if first, second := memo.Azure(original), memo.Azure(varied); first != second {
		t.Error("an equal credential was planned again")
	}
	vary(reflect.ValueOf(&varied).Elem(), "Azure", func(field string, _ bool) {
		memo.Azure(original)
		if got := memo.Azure(varied); got.Key() != varied.Key() || got.ConcurrencyKey != varied.ConcurrencyKey {
			t.Errorf("a change of %s was not noticed", field)
		}
	})
}

func TestAnEditedCopyOfAMemosCredentialHasItsOwnKey(t *testing.T) {
	var memo plan.Memo
	azure, aws := memo.Azure(plan.Azure{}), memo.AWS(plan.AWS{})
	azureCopy, awsCopy := *azure, *aws
	azureCopy.Source, awsCopy.Source = "b", "b"
	if azureCopy.Key() == azure.Key() || awsCopy.Key() == aws.Key() || memo.AWS(awsCopy).Key() != awsCopy.Key() {
		t.Error("an edited copy kept the key of the original")
	}
}

func TestNeighbouringFieldsDoNotRunTogether(t *testing.T) {
	a, b := plan.Azure{TenantID: "ab", ClientID: "c"}, plan.Azure{TenantID: "a", ClientID: "bc"}
	if a.Key() == b.Key() {
		t.Error("two credentials have one key")
	}
}

func fill(t *testing.T, v reflect.Value, depth int) {
	switch {
	case v.Type() == reflect.TypeFor[secret.Value]():
		v.Set(reflect.ValueOf(secret.New("x")))
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				fill(t, value, depth)
			}
		}
	case v.Kind() == reflect.Pointer && depth < 3:
		v.Set(reflect.New(v.Type().Elem()))
		fill(t, v.Elem(), depth+1)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(t, v.Index(0), depth)
	case v.Kind() == reflect.String:
		v.SetString("x")
	case !v.CanInt() && !v.CanUint() && v.Kind() != reflect.Bool && v.Kind() != reflect.Pointer:
		t.Fatalf("teach this test to vary a %v", v.Type())
	}
}

// vary changes each part of v in turn, calls check, and changes it back.
func vary(v reflect.Value, path string, check func(field string, isOutsideKey bool)) {
	try := func(value any, isOutsideKey bool) {
		old := v.Interface()
		v.Set(reflect.ValueOf(value).Convert(v.Type()))
		check(path, isOutsideKey)
		v.Set(reflect.ValueOf(old))
	}
	switch {
	case v.Type() == reflect.TypeFor[secret.Value]():
		try(secret.New("y"), false)
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				vary(value, path+"."+field.Name, check)
			}
		}
	case v.Kind() == reflect.Pointer && !v.IsNil():
		try(reflect.Zero(v.Type()).Interface(), false)
		vary(v.Elem(), path, check)
	case v.Kind() == reflect.Slice:
		try(reflect.Zero(v.Type()).Interface(), false)
		vary(v.Index(0), path+"[0]", check)
	case v.Kind() == reflect.String:
		try("y", strings.HasSuffix(path, ".ConcurrencyKey"))
	case v.Kind() == reflect.Bool:
		try(true, false)
	case v.CanInt(), v.CanUint():
		try(1, strings.HasSuffix(path, ".Revision"))
	}
}
