package cloudsim

import (
	"encoding/json"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

func (a *ARM) get(w http.ResponseWriter, r armRequest) *refusal {
	v := a.named(r.name)
	if !v.inGroup(r) || v.Deleted() {
		return refuse(http.StatusNotFound, "ResourceNotFound", "The vault '%s' under resource group '%s' was not found.", r.name, r.group)
	}
	writeJSON(w, http.StatusOK, v.liveJSON(time.Now().Before(v.readyAt)))
	return nil
}

func (a *ARM) put(w http.ResponseWriter, r armRequest) *refusal {
	var body vaultBody
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return refuse(http.StatusBadRequest, "InvalidRequestContent", "The body is not a vault: %v.", err)
	}
	if no := body.validate(r.name); no != nil {
		return no
	}
	v, location := a.named(r.name), canonicalLocation(body.Location)
	recovering := body.Properties["createMode"] == "recover"
	isNew := v == nil
	switch {
	case recovering && (!v.inGroup(r) || !v.deletedIn(r.subscription, location)):
		return refuse(http.StatusBadRequest, "SoftDeletedVaultDoesNotExist", "A soft deleted vault with the given name does not exist.")
	case isNew:
		v = (&Vault{Subscription: r.subscription, Group: r.group, Name: r.name, Location: location}).clone()
		v.readyAt = time.Now().Add(a.timing.Provision)
		v.apply(body)
		a.vaults[strings.ToLower(r.name)] = v
	case v.purging(), v.inGroup(r) && !v.Deleted() && time.Now().Before(v.readyAt):
		return conflict()
	case recovering:
		v.DeletedAt, v.readyAt = time.Time{}, time.Time{} // It is ready at once, with its old settings.
	case v.deletedIn(r.subscription, location):
		return conflict()
	case v.Deleted() || !v.inGroup(r):
		return refuse(http.StatusConflict, "VaultAlreadyExists", "The vault name '%s' is already in use.", r.name)
	case v.Location != location:
		return refuse(http.StatusConflict, "InvalidResourceLocation", "The vault already exists in location '%s'.", v.Location)
	default:
		if no := v.checkUpdate(body); no != nil {
			return no
		}
		v.apply(body)
	}
	writeJSON(w, http.StatusOK, v.liveJSON(isNew))
	return nil
}

// conflict is the one answer to a name in the deleted state and to two writes at once.
func conflict() *refusal {
	return refuse(http.StatusConflict, "ConflictError", "A conflict occurred that prevented the operation from completing.")
}

func (a *ARM) delete(w http.ResponseWriter, r armRequest) *refusal {
	if v := a.named(r.name); v.inGroup(r) && !v.Deleted() {
		v.DeletedAt = time.Now()
		w.WriteHeader(http.StatusOK)
	} else {
		w.WriteHeader(http.StatusNoContent)
	}
	return nil
}

func (a *ARM) deleted(r armRequest) (*Vault, *refusal) {
	if v := a.named(r.name); v.deletedIn(r.subscription, r.location) {
		return v, nil
	}
	return nil, refuse(http.StatusNotFound, "DeletedVaultNotFound", "The deleted vault '%s' does not exist.", r.name)
}

func (a *ARM) getDeleted(w http.ResponseWriter, r armRequest) *refusal {
	v, no := a.deleted(r)
	if no == nil {
		writeJSON(w, http.StatusOK, v.deletedJSON())
	}
	return no
}

func (a *ARM) listDeleted(w http.ResponseWriter, r armRequest) *refusal {
	list := []object{}
	for _, name := range slices.Sorted(maps.Keys(a.vaults)) {
		if v := a.named(name); r.seesSubscription && v != nil && v.deletedIn(r.subscription, v.Location) {
			list = append(list, v.deletedJSON())
		}
	}
	writeJSON(w, http.StatusOK, object{"value": list})
	return nil
}

func (a *ARM) purge(w http.ResponseWriter, r armRequest) *refusal {
	v, no := a.deleted(r)
	switch {
	case no != nil:
		return no
	case v.protected():
		return refuse(http.StatusMethodNotAllowed, "MethodNotAllowed", "Operation 'DeletedVaultPurge' is not allowed.")
	case v.purging():
		return conflict()
	}
	v.purgedAt = time.Now().Add(a.timing.Purge)
	writePurgeUnderWay(w, r)
	return nil
}

func (a *ARM) purgeResult(w http.ResponseWriter, r armRequest) *refusal {
	if v := a.named(r.name); v != nil && v.purging() {
		writePurgeUnderWay(w, r)
	} else {
		w.WriteHeader(http.StatusOK)
	}
	return nil
}

func writePurgeUnderWay(w http.ResponseWriter, r armRequest) {
	w.Header().Set("Location", "https://"+r.Host+"/subscriptions/"+r.subscription+"/providers/Microsoft.KeyVault/locations/"+
		r.location+"/operationResults/"+r.name+"?"+r.URL.RawQuery)
	setRetryAfter(w, 5*time.Second)
	w.WriteHeader(http.StatusAccepted)
}

type vaultBody struct {
	Location   string
	Tags       map[string]string
	Properties object
}

var vaultNamePattern = regexp.MustCompile(`^[a-zA-Z](-?[a-zA-Z0-9])+$`)

func (b vaultBody) validate(name string) *refusal {
	p := b.Properties
	mode := p["createMode"]
	days, hasDays := p["softDeleteRetentionInDays"].(float64)
	switch {
	case len(name) < 3 || len(name) > 24 || !vaultNamePattern.MatchString(name):
		return refuse(http.StatusBadRequest, "VaultNameNotValid", "The vault name '%s' is invalid.", name)
	case b.Location == "" || p["tenantId"] == nil || p["sku"] == nil:
		return badRequest("location, tenantId and sku are required.")
	case !isGUID(p["tenantId"]) || slices.ContainsFunc(listOf[object](p["accessPolicies"]), func(policy object) bool { return !isGUID(policy["tenantId"]) }):
		return badRequest("An invalid value was provided for 'tenantId'.")
	case mode != nil && mode != "default" && mode != "recover":
		return badRequest("createMode must be default or recover.")
	case mode != "recover" && p["accessPolicies"] == nil:
		return badRequest("The parameter accessPolicies is not specified.")
	case p["enablePurgeProtection"] == false || p["enableSoftDelete"] == false:
		return badRequest("enablePurgeProtection and enableSoftDelete cannot be set to false.")
	case hasDays && (days < 7 || days > 90):
		return badRequest("softDeleteRetentionInDays must be from 7 to 90.")
	case len(b.Tags) > 50:
		return refuse(http.StatusBadRequest, "InvalidTag", "There may be at most 50 tags.")
	}
	for key, value := range b.Tags {
		if strings.ContainsAny(key, `<>%&\?/`) || len([]rune(key)) > 512 || len([]rune(value)) > 256 {
			return refuse(http.StatusBadRequest, "InvalidTag", "The tag '%s' has a name or a value that is not allowed.", key)
		}
	}
	return nil
}

func isGUID(value any) bool {
	text, _ := value.(string)
	return uuid.Validate(text) == nil
}

func (v *Vault) checkUpdate(body vaultBody) *refusal {
	days, oldDays := body.Properties["softDeleteRetentionInDays"], v.Properties["softDeleteRetentionInDays"]
	if days != nil && oldDays != nil && days != oldDays {
		return badRequest("softDeleteRetentionInDays has been set already and cannot be modified.")
	}
	if v.protected() && body.Properties["enablePurgeProtection"] == nil {
		return badRequest("enablePurgeProtection cannot be set to false.")
	}
	return nil
}

// apply replaces the vault's settings, and respells them as ARM does.
func (v *Vault) apply(body vaultBody) {
	p := body.Properties
	delete(p, "createMode")
	if days := v.Properties["softDeleteRetentionInDays"]; days != nil {
		p["softDeleteRetentionInDays"] = days
	}
	addDefaults(p)
	acls, _ := p["networkAcls"].(object)
	for _, rule := range listOf[object](acls["ipRules"]) {
		if value, _ := rule["value"].(string); !strings.Contains(value, "/") {
			rule["value"] = value + "/32"
		}
	}
	for _, rule := range listOf[object](acls["virtualNetworkRules"]) {
		id, _ := rule["id"].(string)
		rule["id"] = strings.ToLower(id)
	}
	v.Properties, v.Tags = p, map[string]string{}
	maps.Copy(v.Tags, body.Tags)
	maps.Copy(v.Tags, v.PolicyTags)
}

func badRequest(message string) *refusal {
	return &refusal{http.StatusBadRequest, "BadRequest", message}
}
