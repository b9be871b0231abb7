package status

import (
	"context"
	"iter"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/inventory"
	"github.com/credbroker/credbroker/resolver/object"
)

const (
	maxPageSize = 1000
	// A page ends once it has maxPageBytes, so it stays well below a gRPC client's 4 MiB.
	maxPageBytes = 1 << 20
)

// FillPage puts in page the credentials that caller's grants in r show.
func (t *Table) FillPage(ctx context.Context, page *brokerv1.ListCredentialsResponse, r *resolver.Resolver, caller string, req *brokerv1.ListCredentialsRequest) error {
	size, cursor, err := parsePage(req)
	if err != nil {
		return err
	}
	visible, err := inventory.For(ctx, r, caller, req.GetNamespace())
	if err != nil {
		return err
	}
	bytes := 0
	for credential, status := range t.statuses(ctx, visible, cursor) {
		if len(page.Credentials) == size || bytes >= maxPageBytes {
			page.NextPageToken = cursor.Namespace + "/" + cursor.Source
			break
		}
		page.Credentials = append(page.Credentials, status)
		bytes += proto.Size(status)
		cursor = credential.Position
	}
	if ctx.Err() != nil {
		return refusal.New(brokerv1.ReasonNotSynced, "", "the call ended before its page was complete: try again")
	}
	return nil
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

// All yields every credential with its status, until ctx ends. The error is NOT_SYNCED.
func (t *Table) All(ctx context.Context) (iter.Seq2[inventory.Credential, *brokerv1.CredentialStatus], error) {
	all, err := inventory.Of(ctx, t.resolver)
	if err != nil {
		return nil, err
	}
	return t.statuses(ctx, all, inventory.Position{}), nil
}

// namespaceUse is a use, with its namespace.
type namespaceUse struct {
	namespace string
	*use
}

// statuses yields the credentials after cursor, each with the uses that are visible.
func (t *Table) statuses(ctx context.Context, visible *inventory.Inventory, cursor inventory.Position) iter.Seq2[inventory.Credential, *brokerv1.CredentialStatus] {
	usesOfShared := sync.OnceValue(func() map[string][]namespaceUse {
		all := map[string][]namespaceUse{}
		for namespace := range visible.Namespaces() {
			for _, u := range t.in(namespace) {
				all[u.source] = append(all[u.source], namespaceUse{namespace, u})
			}
		}
		return all
	})
	return func(yield func(inventory.Credential, *brokerv1.CredentialStatus) bool) {
		for c := range visible.Credentials(cursor) {
			var uses []namespaceUse
			if c.Namespace == "" {
				uses = slices.DeleteFunc(usesOfShared()[c.Source], func(u namespaceUse) bool {
					life, _ := t.resolver.NamespaceLife(ctx, u.namespace) // A stopped namespace has one too.
					return !object.SameUID(u.namespaceLife, life)
				})
			} else if u := t.find(c.Namespace, c.Source); u != nil && object.SameUID(u.namespaceLife, c.NamespaceLife) {
				uses = []namespaceUse{{c.Namespace, u}}
			}
			if !yield(c, statusOf(c, uses, visible)) {
				return
			}
		}
	}
}

func statusOf(c inventory.Credential, uses []namespaceUse, visible *inventory.Inventory) *brokerv1.CredentialStatus {
	// A link that the caller cannot see leaves the problem with the credential that it can.
	otherLink := func(source string) string {
		if source == "" || source == c.Source || !visible.Shows(source) {
			return ""
		}
		return source
	}
	status := &brokerv1.CredentialStatus{Source: c.Source, Method: c.Method, ProbeTarget: c.Probe}
	if !c.ExpiresAt.IsZero() {
		status.ExpiresAt = timestamppb.New(c.ExpiresAt)
	}
	if c.IsCertificate {
		status.CertificateExpiresAt = status.ExpiresAt
	}
	if c.Refusal != nil {
		status.ConfigError, status.CausedBy = &brokerv1.Refusal{Reason: string(c.Refusal.Reason), Message: c.Refusal.Message}, otherLink(c.Fault)
	}
	now := time.Now()
	for _, u := range uses {
		if !u.isExpired(now) && object.SameUID(u.life, c.Life) && c.ShowsUseBy(u.namespace) {
			status.Uses = append(status.Uses, u.status(u.namespace, c.Revision, otherLink, now))
		}
		if len(status.Uses) == 4*credstatus.MaxUses { // Thousands of namespaces can share a credential.
			credstatus.Summarize(status, now)
		}
	}
	credstatus.Summarize(status, now)
	return status
}
