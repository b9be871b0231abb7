package bench_test

import (
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/credbroker/credbroker/internal/testenv"
	"github.com/credbroker/credbroker/internal/testenv/brokertest"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/internal/testenv/kubetest"
)

// podBroker is a broker on a real API server, with enrollment and both endpoints. In each
// tenant's namespace, the ServiceAccount app may use them all.
type podBroker struct {
	*peer
	fleet
	kit                       *brokertest.OneTenant
	cluster                   *kubetest.Cluster
	enrollAddress, stsAddress string
}

func startPodBroker(b *testing.B, tenants int) *podBroker {
	p := &podBroker{kit: brokertest.NewOneTenant(b), cluster: kubetest.Start(b)}
	p.fleet = newFleet(p.kit, tenants)
	p.cluster.Apply(b, fx.Join(p.objects...))
	for i := range tenants {
		name := tenantName(i)
		p.cluster.Apply(b, fx.Grant("pods-"+name, "spiffe://cluster.local/ns/"+name+"/sa/app",
			"namespaces: {list: ["+name+"]}", "awsRoleIdentities: ["+name+"]", "allowEnrollment: true", "allowSTSEndpoint: true",
			"azure: {}", "allowEntraEndpoint: true"))
	}
	auditLog := filepath.Join(b.TempDir(), "audit.log")
	broker := p.kit.StartBroker(b, nil, append(brokertest.ServiceAccountFlags(b), "--kubeconfig="+kubetest.Kubeconfig(b, p.cluster.Config),
		"--aws-region=us-east-1", "--audit-log="+auditLog, "--pod-request-rate=100000")...)
	broker.AwaitReady(b)
	p.peer = connect(b, p.kit, broker.Process, broker.Address)
	p.auditLog = auditLog
	p.enrollAddress, p.stsAddress = brokertest.ServiceAccountAddresses(b, broker.Process)
	return p
}

// Each pod has a token, an address and a connection of its own.
func BenchmarkEnrollment(b *testing.B) {
	const tenants, pods = 200, 2000
	broker := startPodBroker(b, tenants)
	tokens := make([]string, pods)
	inParallel(b, pods, 16, func(i int) (err error) {
		tokens[i], err = broker.cluster.PodToken(b.Context(), tenantName(i%tenants), "app", fmt.Sprint("pod-", i), brokertest.EnrollAudience)
		return err
	})
	start := time.Now()
	inParallel(b, pods, pods, func(i int) error {
		conn := broker.kit.DialAnonymously(fmt.Sprintf("127.1.%d.%d", i/250, 1+i%250), broker.enrollAddress)
		defer conn.Close()
		_, err := brokertest.Enroll(b.Context(), conn, tokens[i])
		return err
	})
	fmt.Println()
	testenv.Report("seconds for 2,000 pods to enroll at once", time.Since(start).Seconds(), "at most 30")
}

// endpoint returns a contender that posts each tenant's form, with a token of that tenant's pod.
func (p *podBroker) endpoint(b *testing.B, name, address, audience string, tenants int, formOf func(tenant, token string) url.Values) *contender {
	forms := make([]string, tenants)
	inParallel(b, tenants, 16, func(i int) error {
		token, err := p.cluster.PodToken(b.Context(), tenantName(i), "app", audience, audience)
		forms[i] = formOf(tenantName(i), token).Encode()
		return err
	})
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: p.kit.AnonymousTLS(), MaxIdleConnsPerHost: callers}}
	endpoint := &contender{name: name, process: p.Process, auditLog: p.auditLog, do: func(_, n int) error {
		reply, err := client.Post(address, "application/x-www-form-urlencoded", strings.NewReader(forms[n%tenants]))
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode == http.StatusOK {
			return err
		}
		return fmt.Errorf("%s answered %s", name, reply.Status)
	}}
	inParallel(b, tenants, 8, func(i int) error { return endpoint.do(0, i) })
	return endpoint
}

func BenchmarkEndpoints(b *testing.B) {
	const tenants = 200
	broker := startPodBroker(b, tenants)
	sts := broker.endpoint(b, "the STS endpoint", "https://"+broker.stsAddress, brokertest.STSAudience, tenants, func(tenant, token string) url.Values {
		return url.Values{
			"Action": {"AssumeRoleWithWebIdentity"}, "Version": {"2011-06-15"},
			"RoleArn": {fx.RoleARN(tenant)}, "RoleSessionName": {"benchmark"}, "WebIdentityToken": {token},
		}
	})
	entraURL := "https://" + brokertest.EntraAddress(b, broker.Process) + "/adfs/oauth2/token"
	entra := broker.endpoint(b, "the Entra endpoint", entraURL, brokertest.EntraAudience, tenants, func(tenant, token string) url.Values {
		return url.Values{
			"grant_type": {"client_credentials"}, "client_id": {fx.GUID(tenant)}, "scope": {brokertest.ARMAudience + "/.default openid offline_access profile"},
			"client_assertion": {token}, "client_assertion_type": {"urn:ietf:params:oauth:client-assertion-type:jwt-bearer"},
			"claims": {`{"access_token":{"xms_cc":{"values":["CP1"]}}}`}, "client_info": {"1"},
		}
	})
	compete(b, entra, sts)
	testenv.Report("throughput of the Entra endpoint against the STS endpoint", entra.perSecond.over(sts.perSecond), "at least 0.9")

	if vaults := startVault(b, broker.kit); vaults != nil {
		sts.perSecond = nil
		compete(b, sts, vaults[0])
		testenv.Report("throughput of the STS endpoint against Vault's AWS engine", sts.perSecond.over(vaults[0].perSecond), "at least 10")
	}
}
