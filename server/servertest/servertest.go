// Package servertest gives a controller's tests a real broker: real TLS, the real
// resolver, cache and SDKs, and simulated clouds. Nothing leaves loopback.
//
// The clouds accept each identity as the manifests first describe it. To see a
// refusal from a cloud, apply the same client ID or access key with another secret.
// A managed identity gets no token, since that would need the metadata service.
package servertest

import (
	"crypto/rand"
	"errors"
	"net/http"
	"os"
	"testing"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/sim/cloudsim"
	"github.com/credbroker/credbroker/internal/sim/sandbox"
	"github.com/credbroker/credbroker/resolver"
)

// Caller is the name of Broker.Client, which has a grant for everything.
const Caller = "spiffe://servertest/controller"

const grant = `
apiVersion: credbroker.dev/v1alpha1
kind: CallerGrant
metadata: {name: servertest}
spec:
  callers: ["` + Caller + `"]
  namespaces: {all: true}
  azure: {allowGlobal: true, allowIdentities: ["*"]}
  aws: {allowSources: ["*"]}
`

// Options are the broker's policy: what the flags of `credbroker serve` set. The zero value
// means the defaults of the two types.
type Options struct {
	// Policy.AzureCloud is ignored, since the cloud is always the simulated one.
	Policy resolver.Config
	Kinds  resolver.Kinds
}

// Broker is a running broker.
type Broker struct {
	// Client is connected as Caller.
	Client *client.Client
	// Address is the broker's HOST:PORT.
	Address string
	// STSEndpoint is the URL of the simulated STS, which accepts the broker's sessions.
	STSEndpoint string

	box *sandbox.Sandbox
	dir string
}

// Start returns a broker that serves the objects in manifests, which is YAML or
// JSON, until the test ends.
func Start(t testing.TB, manifests string) *Broker {
	t.Helper()
	return StartWithOptions(t, manifests, Options{})
}

// StartWithOptions is Start with another policy.
func StartWithOptions(t testing.TB, manifests string, options Options) *Broker {
	t.Helper()
	b, err := start(manifests, options)
	if err != nil {
		t.Fatalf("servertest: %v", err)
	}
	t.Cleanup(func() {
		if err := b.Close(); err != nil {
			t.Errorf("servertest: %v", err)
		}
	})
	return b
}

// New is Start for TestMain and examples. The caller must Close the broker.
func New(manifests string) (*Broker, error) { return start(manifests, Options{}) }

func start(manifests string, options Options) (*Broker, error) {
	dir, err := os.MkdirTemp("", "servertest-")
	if err != nil {
		return nil, err
	}
	box, err := sandbox.Start(dir, sandbox.Options{Policy: options.Policy, Kinds: options.Kinds})
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	b := &Broker{Address: box.Address, STSEndpoint: box.Endpoints.STSURL, box: box, dir: dir}
	files, err := b.ClientOptions(Caller)
	if err == nil {
		b.Client, err = client.New(b.Address, files)
	}
	if err = errors.Join(err, box.Apply("grant.yaml", grant), b.Apply(manifests)); err != nil {
		return nil, errors.Join(err, b.Close())
	}
	return b, nil
}

// Apply replaces the objects given to Start. The next request sees the change.
func (b *Broker) Apply(manifests string) error {
	return b.box.Apply("manifests.yaml", manifests)
}

// ClientOptions returns a new certificate for another caller, which gets only what
// the manifests grant it.
func (b *Broker) ClientOptions(caller string) (client.Options, error) {
	return b.box.Issue(rand.Text(), caller)
}

// FailClouds makes the clouds answer 503 until restore is called. Tokens that are
// already cached stay in service.
func (b *Broker) FailClouds() (restore func()) {
	outage := cloudsim.Fault{Status: http.StatusServiceUnavailable}
	restoreEntra, restoreSTS := b.box.Cloud.Entra.Inject(outage), b.box.Cloud.STS.Inject(outage)
	restoreRegistries := b.box.Cloud.Registries.Inject(outage)
	return func() {
		restoreRegistries()
		restoreEntra()
		restoreSTS()
	}
}

// Stop shuts the broker down until Restart, as in an outage. Clients stay open.
func (b *Broker) Stop() error { return b.box.StopBroker() }

// Restart replaces the broker, stopped or not, with one that has the same address, certificates
// and objects, and an empty cache. It must not run at the same time as Stop or Close.
func (b *Broker) Restart() error { return b.box.RestartBroker() }

// Close stops the broker and removes its files.
func (b *Broker) Close() error {
	var err error
	if b.Client != nil {
		err = b.Client.Close()
	}
	return errors.Join(err, b.box.Close(), os.RemoveAll(b.dir))
}
