package server

import (
	"context"
	"iter"
	"os"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/server/internal/usage"
)

// The RPCs of StatusService, as the audit log and the metrics name them.
const (
	rpcListCredentials = "ListCredentials"
	rpcProbeCredential = "ProbeCredential"
)

const (
	maxPageSize = 1000
	// A page ends once it has maxPageBytes, so it stays well below a gRPC client's 4 MiB.
	maxPageBytes = 1 << 20
)

// statusService is StatusService, on every listener of BrokerService.
type statusService struct {
	brokerv1.UnimplementedStatusServiceServer
	server        *Server
	replica       string
	pages, probes *limit.Rate[string]
}

func newStatusService(s *Server) *statusService {
	host, _ := os.Hostname() // The instance is unique without it.
	return &statusService{
		server: s, replica: host + "/" + strings.TrimSuffix(s.instance, "-"),
		pages: limit.NewRate[string](2, 100), probes: limit.NewRate[string](1, 30),
	}
}

func (s *statusService) ListCredentials(ctx context.Context, req *brokerv1.ListCredentialsRequest) (*brokerv1.ListCredentialsResponse, error) {
	c := call{rpc: rpcListCredentials, caller: callerOf(ctx), target: &brokerv1.Target{Namespace: req.GetNamespace()}}
	page, err := s.listPage(ctx, c.caller, req)
	if err != nil {
		return nil, s.server.auditAndStatus(&c, err)
	}
	s.server.metrics.countSuccess(rpcListCredentials)
	return page, nil
}

func (s *statusService) listPage(ctx context.Context, c *caller, req *brokerv1.ListCredentialsRequest) (*brokerv1.ListCredentialsResponse, error) {
	if err := s.server.limits.requests.allow(limitKey{caller: c.name}); err != nil {
		return nil, err
	}
	if err := allowStatusCall(s.pages, c, "pages of status"); err != nil {
		return nil, err
	}
	size, cursor, err := parsePage(req)
	if err != nil {
		return nil, err
	}
	view, err := inventory.For(ctx, c.resolver, c.name, req.GetNamespace())
	if err != nil {
		return nil, err
	}
	page, bytes := &brokerv1.ListCredentialsResponse{Replica: s.replica}, 0
	for credential, status := range s.server.statuses(view, cursor) {
		if len(page.Credentials) == size || bytes >= maxPageBytes {
			page.NextPageToken = cursor.Namespace + "/" + cursor.Source
			break
		}
		page.Credentials = append(page.Credentials, status)
		bytes += proto.Size(status)
		cursor = credential.Position
	}
	return page, nil
}

// parsePage returns the page's size, and the position of the previous page's last credential. A
// page token is only a position, so a forged token reveals nothing.
func parsePage(req *brokerv1.ListCredentialsRequest) (size int, cursor inventory.Position, err error) {
	var isToken bool
	cursor.Namespace, cursor.Source, isToken = strings.Cut(req.GetPageToken(), "/")
	switch size = int(req.GetPageSize()); {
	case req.GetPageToken() != "" && !isToken:
		err = refusal.New(brokerv1.ReasonInvalidRequest, "", "page_token is not valid: copy it from next_page_token")
	case size < 0:
		err = refusal.New(brokerv1.ReasonInvalidRequest, "", "page_size is negative")
	case size == 0 || size > maxPageSize:
		size = maxPageSize
	}
	return size, cursor, err
}

func (s *statusService) ProbeCredential(ctx context.Context, req *brokerv1.ProbeCredentialRequest) (*brokerv1.ProbeCredentialResponse, error) {
	prober := *callerOf(ctx)
	prober.resolver = prober.resolver.ForStatus()
	c := call{rpc: rpcProbeCredential, caller: &prober, target: req.GetTarget(), options: req.GetOptions()}
	if err := allowStatusCall(s.probes, c.caller, "probes"); err != nil {
		return nil, s.server.auditAndStatus(&c, err)
	}
	if c.options.GetAzure().GetClaims() != "" {
		return nil, s.server.auditAndStatus(&c, refusal.New(brokerv1.ReasonInvalidRequest, "",
			"options.azure.claims would change the token that other callers get: remove it"))
	}
	if err := s.server.handleUnary(ctx, &c); err != nil {
		return nil, err
	}
	return &brokerv1.ProbeCredentialResponse{
		Identity: c.identity(), FetchedAt: timestamppb.New(c.token.FetchedAt()), TokenExpiresAt: timestampOrNil(c.token.ExpiresAt),
	}, nil
}

func allowStatusCall(rate *limit.Rate[string], c *caller, what string) error {
	if rate.Allow(c.name) {
		return nil
	}
	return refusal.New(brokerv1.ReasonRateLimited, "", "%s has asked for too many %s: slow down", c.name, what).After(rate.RetryAfter())
}

// Credentials returns the status of every credential, as ListCredentials would give it to a
// caller that may see everything. Each is worked out as the sequence reaches it. The error
// is NOT_SYNCED.
func (s *Server) Credentials(ctx context.Context) (iter.Seq[*brokerv1.CredentialStatus], error) {
	view, err := inventory.Of(ctx, s.resolver)
	if err != nil {
		return nil, err
	}
	return func(yield func(*brokerv1.CredentialStatus) bool) {
		for _, status := range s.statuses(view, inventory.Position{}) {
			if !yield(status) {
				return
			}
		}
	}, nil
}

// namespaceUse is a use, with its namespace.
type namespaceUse struct {
	namespace string
	*usage.Use
}

// statuses yields the view's credentials after cursor, each with the uses that the view shows.
func (s *Server) statuses(view *inventory.Inventory, cursor inventory.Position) iter.Seq2[inventory.Credential, *brokerv1.CredentialStatus] {
	usesByCredential := sync.OnceValue(func() map[string][]namespaceUse {
		all := map[string][]namespaceUse{}
		for namespace := range view.Namespaces() {
			for _, use := range s.uses.In(namespace) {
				all[use.Credential()] = append(all[use.Credential()], namespaceUse{namespace, use})
			}
		}
		return all
	})
	return func(yield func(inventory.Credential, *brokerv1.CredentialStatus) bool) {
		for c := range view.Credentials(cursor) {
			var uses []namespaceUse
			if c.Namespace == "" {
				uses = usesByCredential()[c.Source]
			} else if use := s.uses.Find(c.Namespace, c.Source); use != nil {
				uses = []namespaceUse{{c.Namespace, use}}
			}
			if !yield(c, credentialStatus(c, uses)) {
				return
			}
		}
	}
}

func credentialStatus(c inventory.Credential, uses []namespaceUse) *brokerv1.CredentialStatus {
	now := time.Now()
	status := &brokerv1.CredentialStatus{Source: c.Source, Method: c.Method, CertificateExpiresAt: timestampOrNil(c.ExpiresAt)}
	if c.Refusal != nil {
		status.ConfigError = &brokerv1.Refusal{Reason: string(c.Refusal.Reason), Message: c.Refusal.Message}
	}
	for _, use := range uses {
		if current := use.Status(use.namespace, now); current != nil && c.ShowsUseBy(use.namespace) {
			status.Uses = append(status.Uses, current)
		}
		if len(status.Uses) == 4*credstatus.MaxUses { // Thousands of namespaces can share a credential.
			credstatus.Summarize(status, now)
		}
	}
	credstatus.Summarize(status, now)
	return status
}

func timestampOrNil(t time.Time) *timestamppb.Timestamp {
	if t.IsZero() {
		return nil
	}
	return timestamppb.New(t)
}
