package main

import (
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
)

// serveClouds serves Entra, ARM and STS on port 8443, and on port 8080 the calls with which the suite controls them.
func serveClouds(host string) error {
	const certFile, keyFile, caFile = "/tmp/tls.crt", "/tmp/tls.key", "/tmp/ca.crt"
	ca, err := mtls.NewCA("simulated clouds", 24*time.Hour)
	if err != nil {
		return err
	}
	pair, err := ca.IssueServer(24*time.Hour, host)
	if err != nil {
		return err
	}
	if err := errors.Join(pair.Write(certFile, keyFile), mtls.WriteBundle(caFile, ca.Certificate)); err != nil {
		return err
	}

	cloud := cloudsim.New()
	handle("ca", func(any) (any, error) { return os.ReadFile(caFile) })
	handle("trust-issuer", func(issuer struct{ URL, JWKS string }) (any, error) {
		return nil, cloud.TrustIssuer(issuer.URL, []byte(issuer.JWKS))
	})
	handle("add-app", func(app cloudsim.App) (any, error) {
		cloud.Entra.SetApp(app)
		cloud.ARM.AddGroup(app.Subscriptions[0], "rg")
		return nil, nil
	})
	handle("add-user", func(user cloudsim.User) (any, error) {
		cloud.STS.SetUser(user)
		return nil, nil
	})
	handle("add-role", func(role cloudsim.Role) (any, error) {
		cloud.STS.SetRole(role)
		return nil, nil
	})
	handle("owner", func(accessTokenOrKeyID string) (any, error) {
		if token, ok := cloud.Entra.Lookup(accessTokenOrKeyID); ok {
			return token.ClientID, nil
		}
		principal, _ := cloud.STS.Lookup(accessTokenOrKeyID)
		return principal.RoleARN, nil
	})
	handle("soft-delete", func(name string) (any, error) { return cloud.ARM.SoftDelete(name), nil })
	handle("vault", func(name string) (any, error) {
		vault, exists := cloud.ARM.Vault(name)
		count := cloud.ARM.Count
		return map[string]any{
			"Live":        exists && !vault.Deleted(),
			"SoftDeleted": exists && vault.Deleted(),
			"Tags":        vault.Tags,
			"Properties":  vault.Properties,
			"Reads":       count(cloudsim.GetVault, name),
			"Writes":      count(cloudsim.PutVault, name) + count(cloudsim.DeleteVault, name) + count(cloudsim.PurgeVault, name),
		}, nil
	})

	failed := make(chan error)
	go func() { failed <- http.ListenAndServeTLS(":8443", certFile, keyFile, cloud) }()
	go func() { failed <- http.ListenAndServe(":8080", nil) }()
	return <-failed
}

// handle serves a call whose argument and result are JSON.
func handle[T any](name string, call func(T) (any, error)) {
	http.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var argument T
		if err := json.NewDecoder(r.Body).Decode(&argument); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		result, err := call(argument)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(result) // It fails only if the caller has gone.
	})
}
