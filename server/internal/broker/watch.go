package broker

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/pin"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver/object"
	"github.com/credbroker/credbroker/server/internal/cache"
)

// verifyInterval is how often a stream's caller is verified again.
const verifyInterval = 15 * time.Second

// Watch is Issue for a stream. It sends the token at once and whenever the reply changes, until ctx
// ends or draining is closed. Its error is a *Failure, ctx's error or send's.
func (b *Broker) Watch(ctx context.Context, c *Call, draining <-chan struct{}, send func(Issued) error) error {
	if err := b.admitRequest(ctx, c); err != nil {
		return b.Refuse(c, err)
	}
	b.metrics.streams.Inc()
	defer b.metrics.streams.Dec()
	watch := c.resolver.Watch()
	defer watch.Close()

	var sent Issued
	for {
		err := b.findToken(ctx, c, watch.Resolve)
		if err == nil {
			err = c.Caller.authenticate(ctx) // The fetch may have taken long.
		}
		if err == nil && sent.Identity != nil {
			err = checkSameOwner(sent, c)
		}
		if err == nil && (c.token.Token != sent.Token || !proto.Equal(c.identity, sent.Identity)) {
			if sent, err = b.finish(c, nil); err != nil {
				return err
			}
			if err := send(sent); err != nil {
				return err
			}
		}
		if err == nil {
			clearFirstTokenOptions(c.Options)
			err = b.awaitChange(ctx, c, watch.Changed(), draining)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil {
			c.token = cache.Result{}
			return b.Refuse(c, err)
		}
	}
}

// checkSameOwner keeps a running program from becoming another identity without being told.
func checkSameOwner(sent Issued, c *Call) error {
	if !object.SameUID(sent.Plan.NamespaceLife, c.plan.NamespaceLife) {
		return refusal.New(brokerv1.ReasonIdentityChanged, "", "namespace %s was deleted and made again: restart the program if that is meant", c.Target.GetNamespace())
	}
	if err := pin.Check(sent.Identity, c.identity); err != nil {
		return refusal.New(brokerv1.ReasonIdentityChanged, "", "%v", err)
	}
	return nil
}

// awaitChange returns when the reply may have changed: an object that was read or the cached token
// has changed, or it is time to refresh. An error ends the stream.
func (b *Broker) awaitChange(ctx context.Context, c *Call, changed, draining <-chan struct{}) error {
	refresh := time.After(time.Until(c.token.RefreshAt))
	for due := false; !due; {
		select {
		case <-changed:
			due = true
		case <-c.token.Changed:
			due = true
		case <-refresh:
			due = true
		case <-c.Caller.nextCheck():
		case <-draining:
			return errShuttingDown
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := c.Caller.authenticate(ctx); err != nil {
			return err
		}
	}
	return b.awaitConsistentRead(ctx, c, draining)
}

// nextCheck receives when the caller should be authenticated again, if ever.
func (c *Caller) nextCheck() <-chan time.Time {
	switch left := time.Until(c.Expires); {
	case c.Verify != nil && (c.Expires.IsZero() || left > verifyInterval):
		return time.After(verifyInterval)
	case !c.Expires.IsZero():
		return time.After(left)
	}
	return nil
}

// awaitConsistentRead waits for the limit on consistent reads. Meanwhile the request is checked
// against the Reader's copy, so that a refusal is not delayed.
func (b *Broker) awaitConsistentRead(ctx context.Context, c *Call, draining <-chan struct{}) error {
	for b.limits.allowConsistentRead(c) != nil {
		if _, err := c.resolver.Resolve(ctx, c.Caller.Name, new(c.request.FromCopy())); err != nil {
			return err
		}
		select {
		case <-time.After(time.Second):
		case <-draining:
			return errShuttingDown
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := c.Caller.authenticate(ctx); err != nil {
			return err
		}
	}
	return nil
}

// clearFirstTokenOptions clears the options that apply only to a stream's first token.
func clearFirstTokenOptions(options *brokerv1.TokenOptions) {
	if options != nil {
		options.RejectedFingerprint = ""
	}
	if azure := options.GetAzure(); azure != nil {
		azure.Claims = ""
	}
}
