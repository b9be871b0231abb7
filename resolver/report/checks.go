package report

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/api/v1alpha1"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/resolver/plan"
)

// checkObject reports the resolver's verdict, and then the likely mistakes that refuse nothing.
func (rp *Report) checkObject(ctx context.Context, o *object.Object, v resolver.Verdict) {
	if rp.input.placeholders[o.Key] != nil {
		rp.add(&rp.Notes, o, codeUnreadableSecret, "", "cannot be read here ("+o.Unreadable.Kind+"), so it is assumed to be valid")
	}
	errorsBefore := len(rp.Errors)
	if v.Refusal != nil {
		rp.addRefusal(o, v)
	}
	for _, w := range slices.Concat(o.Warnings, v.Warnings) {
		switch {
		case w.Code == object.CodeRolesBesideAWS:
			rp.add(&rp.Errors, o, w.Code, w.Field, w.Message)
		case len(o.Problems) == 0:
			rp.warn(o, w.Code, w.Field, "%s", w.Message)
		}
	}
	// The resolver's own messages say more. A cluster's objects may have been stored under older CRDs.
	if ours := o.Manifest != nil && o.Manifest.GroupVersionKind().Group == v1alpha1.GroupVersion.Group; ours && len(rp.Errors) == errorsBefore {
		if problems := crds()[o.Manifest.GetKind()].validate(ctx, o.Manifest); len(problems) > 0 {
			rp.addProblems(&rp.Errors, codeInvalidObject, o, resolver.Verdict{Faulty: o, Problems: problems})
		}
	}
	if v.Refusal != nil {
		return
	}
	rp.checkListedNamespaces(o, v)
	rp.checkValues(v)
	if w, ok := v.Expiry.Warning(); ok && v.Method != 0 {
		rp.warn(o, w.Code, "", "%s", w.Message)
	}
	switch flag := rp.resolver.Config().SharingFlag(); {
	case o.Key.Kind == object.KindKeyVault:
		rp.checkVault(o)
	case o.AzureIdentity != nil && flag != "":
		rp.warn(o, codeSharedFederation, "",
			"reserves its client ID, which tenants could otherwise use under %s: before you delete this object, remove the broker's access to that client in Azure", flag)
	case v.IsSource && o.Key.Kind == v1alpha1.KindAWSClusterRoleIdentity && o.JumpRole != object.Marked:
		rp.warn(o, codeUnmarkedJumpRole, "", "is a jump role, and without a mark it can be handed out once its last role is deleted: annotate it with %s=true", v1alpha1.AnnotationJumpRole)
	}
}

func (rp *Report) checkWhole() {
	for o, refused := range rp.inventory.Ignored() {
		rp.addProblems(&rp.Warnings, CodeSkipped, o, resolver.Verdict{Refusal: refused})
	}
	for _, name := range slices.Sorted(maps.Keys(rp.input.named)) {
		rp.checkName(rp.input.named[name])
	}
	if len(rp.input.objects) == 0 {
		rp.warn(nil, codeEmptyInput, "", "there is no object that the broker reads: check the paths, or the program that feeds the pipe")
	}
	if len(rp.Grants) == 0 {
		rp.warn(nil, codeNoGrant, "", "there is no valid CallerGrant, so no caller gets a token: add one")
	}
}

func (rp *Report) checkListedNamespaces(o *object.Object, v resolver.Verdict) {
	set, field := o.Admitted()
	if set == nil {
		return
	}
	for _, name := range set.Listed() {
		namespace := rp.input.declared[namespaceKey(name)]
		if namespace == nil && rp.inventory.IsMissing(namespaceKey(name)) {
			rp.warn(o, codeMissingNamespace, field, "lists namespace %s, which does not exist, so whoever creates it inherits this access: create it, or remove it here", name)
		}
		for _, link := range v.Parts {
			if allowed, _ := link.Admitted(); namespace != nil && allowed != nil && !allowed.Has(name, namespace) {
				rp.warn(o, codeNotAdmitted, field, "lists namespace %s, which its source %s does not admit: add it there too", name, link.Name)
				break
			}
		}
	}
}

// checkValues warns of a password that a tool seems to have changed. Only the cloud can tell.
func (rp *Report) checkValues(v resolver.Verdict) {
	for _, o := range v.Parts {
		if o.Secret == nil || v.Method == 0 {
			continue
		}
		for key, value := range o.Secret.Values() {
			if cause := text.Mangled(value.Reveal()); cause != "" && !strings.HasSuffix(key, "_CERTIFICATE") { // That may be base64.
				rp.warn(o, codeSuspectValue, key, "%s", cause)
			}
		}
	}
}

// kustomizeHash is what kustomize adds to the name of a Secret that it generates.
var kustomizeHash = regexp.MustCompile(`-[2456789bcdfghkmt]{10}$`)

// checkName warns of a Secret that seems meant to be a credential that is missing.
func (rp *Report) checkName(o *object.Object) {
	own := object.Key{Kind: object.KindSecret, Namespace: o.Key.Namespace, Name: object.NamespaceSecretName}
	for _, meant := range []object.Key{own, rp.input.globalSecret} {
		switch {
		case o.Manifest == nil || o.Secret == nil || o.Key.Namespace != meant.Namespace || rp.input.declared[meant] != nil:
		case kustomizeHash.ReplaceAllString(o.Key.Name, "") == meant.Name:
			rp.warn(o, codeNearName, "metadata.name", "has kustomize's hash, so it is not used as %s: set generatorOptions.disableNameSuffixHash", meant.Name)
		case text.IsTypoOf(o.Key.Name, meant.Name):
			rp.warn(o, codeNearName, "metadata.name", "is nearly %s, which does not exist, and is not used in its place: rename it", meant.Name)
		}
	}
}

func (rp *Report) checkServiceAccount(o *object.Object, f *plan.Federation) {
	key := object.Key{Kind: object.KindServiceAccount, Namespace: f.Namespace, Name: f.ServiceAccount}
	if rp.input.serviceAccounts != nil && !rp.input.serviceAccounts[key] {
		rp.warn(o, codeMissingServiceAccount, "", "needs %s, which does not exist: create it", key)
	}
}

// checkAmbiguity reports the STS endpoint's refusal of a role that is valid by itself.
func (rp *Report) checkAmbiguity(namespace string, refused *refusal.Error) {
	if o := rp.input.named[refused.Object]; o != nil && rp.inventory.Validate(o, namespace).Refusal == nil {
		rp.warn(o, codeAmbiguousRole, "", "is refused on the STS endpoint, since it %s", strings.TrimPrefix(refused.Message, o.Name+" "))
	}
}

// checkForEntra names a tenant's Secrets that the Entra endpoint does not serve as gRPC does. rows are the tenant's.
func (rp *Report) checkForEntra(ctx context.Context, t *inventory.Tenant, rows []Access) {
	served := map[string]bool{}
	for _, row := range rows {
		served[row.Identity.ClientID] = served[row.Identity.ClientID] || row.Via == resolver.EntraAudience
	}
	comes := func(access resolver.Access) bool {
		return slices.ContainsFunc(t.Grants, func(o *object.Object) bool { return access.Accepts(o.Grant) })
	}
	for _, o := range t.Credentials {
		v := rp.verdicts[o.Name]
		if o.Secret == nil || v.Refusal != nil || v.Azure.IsReference() || rp.input.placeholders[o.Key] != nil || !comes(resolver.EntraEndpoint) {
			continue
		}
		if same, _ := rp.input.Find(ctx, object.IdentitiesWithClientID(v.Azure.ClientID)); len(same) > 0 {
			rp.warn(o, codeListenersDiffer, object.KeyClientID,
				"is that of %s, which the Entra endpoint uses, while gRPC uses this Secret: give it the tenant adfs, and no credential of its own", same[0].Name)
		} else if !served[v.Azure.ClientID] && comes(resolver.EntraAudience) {
			rp.warn(o, codeNotReadyForEntra, "", "is refused to stock ASO on the Entra endpoint: it must be workload identity for a granted ServiceAccount of its own namespace, "+
				"and be aso-credential or the only Secret with its client ID. Or move its credential to an AzureSharedIdentity")
		}
	}
}
