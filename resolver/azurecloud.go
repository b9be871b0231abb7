package resolver

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/credbroker/credbroker/resolver/object"
)

// AzureCloud is a set of Azure endpoints that belong together. Get one from
// NamedAzureCloud or CustomAzureCloud.
type AzureCloud struct {
	name, authorityHost, armEndpoint, armAudience string
	federationAudience                            string
	// registryDomain is empty for a cloud whose registries are not known.
	registryDomain string
}

var azureClouds = []AzureCloud{
	{
		"public", "https://login.microsoftonline.com/", "https://management.azure.com",
		"https://management.core.windows.net/", "api://AzureADTokenExchange", "azurecr.io",
	},
	{
		"usgov", "https://login.microsoftonline.us/", "https://management.usgovcloudapi.net",
		"https://management.core.usgovcloudapi.net/", "api://AzureADTokenExchangeUSGov", "azurecr.us",
	},
	{
		"china", "https://login.chinacloudapi.cn/", "https://management.chinacloudapi.cn",
		"https://management.core.chinacloudapi.cn/", "api://AzureADTokenExchangeChina", "azurecr.cn",
	},
}

// NamedAzureCloud returns the cloud "public", "usgov" or "china".
func NamedAzureCloud(name string) (AzureCloud, error) {
	for _, cloud := range azureClouds {
		if cloud.name == name {
			return cloud, nil
		}
	}
	return AzureCloud{}, fmt.Errorf("--azure-cloud: %q is not public, usgov or china", name)
}

// CustomAzureCloud returns a cloud with other endpoints. It needs all three, since
// a mixture would send one cloud's secrets to another.
func CustomAzureCloud(authorityHost, armEndpoint, armAudience string) (AzureCloud, error) {
	if authorityHost == "" || armEndpoint == "" || armAudience == "" {
		return AzureCloud{}, errors.New("--azure-authority-host, --azure-arm-endpoint and --azure-arm-audience go together: give all three, or --azure-cloud")
	}
	for _, endpoint := range [][2]string{{"--azure-authority-host", authorityHost}, {"--azure-arm-endpoint", armEndpoint}} {
		if u, err := url.Parse(endpoint[1]); err != nil || u.Scheme != "https" || u.Host == "" || u.User != nil {
			return AzureCloud{}, fmt.Errorf("%s: not a URL of the form https://HOST", endpoint[0])
		}
	}
	cloud := AzureCloud{name: "custom", authorityHost: authorityHost, armEndpoint: armEndpoint, armAudience: armAudience}
	if _, ok := object.ParseScope(cloud.armScope()); !ok {
		return AzureCloud{}, fmt.Errorf("--azure-arm-audience: %q is not a resource's URI", armAudience)
	}
	known, isKnown := cloud.namedEquivalent()
	if cloud.federationAudience = known.federationAudience; isKnown {
		cloud.registryDomain = known.registryDomain
	}
	return cloud, nil
}

// Name returns "public", "usgov", "china" or "custom".
func (c AzureCloud) Name() string { return c.name }

// AuthorityHost returns the URL of Entra ID.
func (c AzureCloud) AuthorityHost() string { return c.authorityHost }

// ARMEndpoint returns the URL of Azure Resource Manager.
func (c AzureCloud) ARMEndpoint() string { return c.armEndpoint }

// ARMAudience returns the audience of Azure Resource Manager's tokens.
func (c AzureCloud) ARMAudience() string { return c.armAudience }

func (c AzureCloud) armScope() string { return c.armAudience + object.DefaultScopeSuffix }

// namedEquivalent returns the named cloud that has c's audience, as when c reaches it
// through a gateway. Failing that it returns the public cloud, and false.
func (c AzureCloud) namedEquivalent() (AzureCloud, bool) {
	i := slices.IndexFunc(azureClouds, func(known AzureCloud) bool {
		return sameURL(known.armAudience, c.armAudience) || sameURL(known.armEndpoint, c.armAudience)
	})
	return azureClouds[max(i, 0)], i >= 0
}

// armResources returns each name of ARM in a scope: Go's SDK asks for the
// audience, and Python's for the endpoint.
func (c AzureCloud) armResources() []string {
	names := []string{c.armAudience, c.armEndpoint}
	if known, ok := c.namedEquivalent(); ok {
		names = append(names, known.armAudience, known.armEndpoint)
	}
	for i, name := range names {
		names[i], _ = object.ParseScope(name + object.DefaultScopeSuffix)
	}
	return names
}

func sameURL(a, b string) bool {
	return strings.EqualFold(strings.TrimRight(a, "/"), strings.TrimRight(b, "/"))
}
