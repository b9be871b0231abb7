package resolver

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/credbroker/credbroker/resolver/catalog"
	"github.com/credbroker/credbroker/resolver/object"
)

// replaceUnreadableSecrets puts a valid placeholder in place of each unreadable Secret that a
// credential depends on. Otherwise a report would omit the roles that are assumed with sealed keys.
func (inv *inventory) replaceUnreadableSecrets() {
	rs := &inv.resolution
	unreadable := map[object.Key]*object.Object{}
	for _, o := range inv.objects {
		if o.Unreadable != nil {
			unreadable[o.Key] = o
		}
	}
	inv.unreadable = map[string]*object.Object{}
	if len(unreadable) == 0 {
		return
	}

	placeholders := map[object.Key]*object.Object{}
	for _, o := range inv.objects {
		key, isCredential := o.Key, true
		switch {
		case o.Identity != nil:
			key, isCredential = o.Identity.Secret, false
		case o.AzureIdentity != nil:
			key, isCredential = o.AzureIdentity.Secret, false
		case o.Owner != nil:
			key = secretKey(o.Key.Namespace, o.Owner.CredentialFrom)
		case o.Unreadable == nil || !rs.isAzureCredential(o):
			continue
		}
		key.Namespace = cmp.Or(key.Namespace, rs.config.BrokerNamespace)
		secret := unreadable[key]
		switch {
		case secret == nil:
		case isCredential:
			inv.unreadable[secret.Name], placeholders[key] = secret, placeholderFor(secret, true)
		default:
			inv.unreadable[o.Name], placeholders[key] = secret, cmp.Or(placeholders[key], placeholderFor(secret, false))
		}
	}

	rs.view = placeholderView{rs.view, placeholders}
	inv.objects = slices.DeleteFunc(inv.objects, func(o *object.Object) bool { return o.Unreadable != nil && placeholders[o.Key] == nil })
	for i, o := range inv.objects {
		inv.objects[i] = cmp.Or(placeholders[o.Key], o)
	}
}

// placeholderFor returns a valid Secret in place of an unreadable Secret. With ids the placeholder
// is an Azure credential. Without ids it suits an identity's secretRef. No report shows its values.
func placeholderFor(unreadable *object.Object, ids bool) *object.Object {
	value := []byte("00000000-0000-0000-0000-000000000000")
	data := map[string][]byte{"AccessKeyID": value, "SecretAccessKey": value, "AZURE_CLIENT_SECRET": []byte("unknown")}
	if ids {
		data["AZURE_SUBSCRIPTION_ID"], data["AZURE_TENANT_ID"], data[object.KeyClientID] = value, value, value
	}
	o := object.NewSecret(&metav1.ObjectMeta{Namespace: unreadable.Key.Namespace, Name: unreadable.Key.Name}, data)
	o.Unreadable, o.Origin, o.Disabled = unreadable.Unreadable, unreadable.Origin, unreadable.Disabled
	return o
}

type placeholderView struct {
	catalog.View
	placeholders map[object.Key]*object.Object
}

func (v placeholderView) Get(ctx context.Context, key object.Key) (*object.Object, error) {
	if o := v.placeholders[key]; o != nil {
		return o, nil
	}
	return v.View.Get(ctx, key)
}
