package report

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// input is a Reader's objects, with a valid placeholder for each unreadable Secret that a
// credential depends on. Otherwise a report would omit the roles that are assumed with sealed keys.
type input struct {
	catalog.View
	objects      []*object.Object // sorted, with the placeholders
	placeholders map[object.Key]*object.Object
	// declared has the objects as they were read, and named the same by name.
	declared map[object.Key]*object.Object
	named    map[string]*object.Object
	// serviceAccounts is nil if they cannot be listed. The broker does not need that permission.
	serviceAccounts map[object.Key]bool
	globalSecret    object.Key
}

func read(ctx context.Context, r *resolver.Resolver) (*input, error) {
	view, err := r.Reader().View(ctx, false)
	if err != nil {
		return nil, err
	}
	objects, err := view.List(ctx, "")
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(objects, func(o *object.Object) bool { return o.Key.Kind == object.KindKeyVault }) {
		vaults, _ := view.List(ctx, object.KindKeyVault) // A cluster lists them apart, and only with a right that the broker does not need.
		objects = append(objects, vaults...)
	}
	in := &input{
		View: view, globalSecret: r.GlobalSecret(),
		placeholders: map[object.Key]*object.Object{}, declared: map[object.Key]*object.Object{}, named: map[string]*object.Object{},
	}
	for _, o := range objects {
		in.declared[o.Key], in.named[o.Name] = o, o
	}
	for _, o := range objects {
		switch key := r.SecretOf(o); {
		case r.IsAzureCredential(o), o.Key == in.globalSecret:
			in.addPlaceholder(o.Key, true)
		case key != object.Key{}:
			in.addPlaceholder(key, o.Owner != nil)
		}
	}
	for _, o := range objects {
		if o = cmp.Or(in.placeholders[o.Key], o); o.Unreadable == nil || o.Unreadable.HasPlain || in.placeholders[o.Key] != nil {
			in.objects = append(in.objects, o)
		}
	}
	if accounts, err := view.List(ctx, object.KindServiceAccount); err == nil {
		in.serviceAccounts = map[object.Key]bool{}
		for _, o := range accounts {
			in.serviceAccounts[o.Key] = true
		}
	}
	return in, nil
}

// placeholderID is every ID of a placeholder. No report shows it.
const placeholderID = "00000000-0000-0000-0000-000000000000"

// addPlaceholder does nothing unless the Secret is unreadable. With ids the placeholder is an Azure
// credential. Without ids it suits an identity's secretRef.
func (in *input) addPlaceholder(key object.Key, ids bool) {
	secret := in.declared[key]
	if secret == nil || secret.Unreadable == nil || secret.Unreadable.HasPlain && !secret.Unreadable.Merges || in.placeholders[key] != nil && !ids {
		return
	}
	id := []byte(placeholderID)
	data := map[string][]byte{"AccessKeyID": id, "SecretAccessKey": id, "AZURE_CLIENT_SECRET": id}
	if ids {
		data["AZURE_SUBSCRIPTION_ID"], data["AZURE_TENANT_ID"], data[object.KeyClientID] = id, id, id
	}
	placeholder := *secret
	placeholder.Secret, placeholder.Problems = object.NewSecret(&metav1.ObjectMeta{Namespace: key.Namespace}, data).Secret, nil
	in.placeholders[key] = &placeholder
}

// unreadableIn returns the kind of manifest that holds the unreadable Secret among parts, or "".
func (in *input) unreadableIn(parts []*object.Object) string {
	for _, o := range parts {
		if in.placeholders[o.Key] != nil {
			return o.Unreadable.Kind
		}
	}
	return ""
}

func (in *input) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	if o := in.placeholders[key]; o != nil {
		return o, nil
	}
	return in.View.Get(ctx, key)
}

func (in *input) List(ctx context.Context, kind string) ([]*object.Object, error) {
	if kind == object.KindIgnored {
		return in.View.List(ctx, kind)
	}
	return slices.DeleteFunc(slices.Clone(in.objects), func(o *object.Object) bool { return kind != "" && o.Key.Kind != kind }), nil
}
