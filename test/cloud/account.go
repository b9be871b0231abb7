package main

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/resolver"
)

// An account is what a settings file gives access to.
type account struct {
	settings
	azure resolver.AzureCloud
	http  *http.Client
}

// openAccount calls nothing. From the environment it takes only the HTTP proxy and the system's CAs.
func openAccount(path string) (*account, error) {
	s, err := readSettings(path)
	if err != nil {
		return nil, err
	}
	azure, err := resolver.NamedAzureCloud(cmp.Or(s["azure.cloud"], "public"))
	if err != nil {
		return nil, errors.New("azure.cloud must be public, usgov or china")
	}
	if s["azure.authorityHost"]+s["azure.armEndpoint"] != "" {
		if azure, err = resolver.CustomAzureCloud(s["azure.authorityHost"], s["azure.armEndpoint"], azure.ARMAudience()); err != nil {
			return nil, errors.New("azure.authorityHost and azure.armEndpoint go together, each as https://HOST")
		}
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		return nil, err
	}
	if path := s["caFile"]; path != "" {
		if bundle, err := os.ReadFile(path); err != nil || !roots.AppendCertsFromPEM(bundle) {
			return nil, errors.New("caFile must be the path of a file of PEM certificates")
		}
	}
	transport := cloudhttp.NewTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12}
	return &account{s, azure, &http.Client{
		Transport: explainingTransport{transport}, Timeout: time.Minute,
		// A redirect would carry a secret elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// explainingTransport says on stderr why no reply came. The report cannot, since that names hosts.
type explainingTransport struct{ next http.RoundTripper }

func (t explainingTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	reply, err := t.next.RoundTrip(r)
	if err != nil {
		fmt.Fprintf(os.Stderr, "No reply from %s: %v\n", r.URL.Host, err)
	}
	return reply, err
}

// describe names the clouds, and not the account.
func (a *account) describe() string {
	azure, aws := a.azure.Name(), "custom"
	switch {
	case a.settings["aws.accessKeyID"] == "":
		aws = "none"
	case a.settings["aws.endpoint"] == "":
		aws = "real"
	case a.settings["aws.moto"] != "":
		aws = "moto"
	}
	if a.settings["azure.tenantID"] == "" {
		azure = "none"
	}
	return "Azure: " + azure + ". AWS: " + aws + "."
}
