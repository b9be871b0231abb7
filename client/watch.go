package client

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/retry"
)

// Watch yields the target's token, and again whenever it changes. After an
// outage of any length it reconnects, and yields the current token, changed or not.
// Meanwhile the last token is good until its ExpiresAt. options may be nil.
//
// Unless the caller breaks out of the loop, the last pair holds an error: a refusal,
// or the end of ctx or of the client. A change that a [Pin] forbids is a refusal.
func (c *Client) Watch(ctx context.Context, target *brokerv1.Target, options *brokerv1.TokenOptions) iter.Seq2[*Token, error] {
	return func(yield func(*Token, error) bool) {
		request := &brokerv1.WatchTokenRequest{Target: target, Options: options}
		var (
			backoff = retry.Backoff{Min: minBackoff, Max: maxBackoff}
			logged  bool // the current outage
			entry   *cacheEntry
			pin     Pin
		)
		deliver := func(token *Token) bool {
			c.cache.store(entry, token)
			backoff.Reset()
			logged, request = false, &brokerv1.WatchTokenRequest{Target: target, Options: withoutOneTimeOptions(options)}
			return yield(token, nil)
		}
		for {
			// One entry serves the whole stream, so that a token that was sent before a
			// refusal, but is read after it, is not cached.
			entry = c.cache.entry(target, request.GetOptions())
			_, err := attempt(ctx, c, 0, func(ctx context.Context, conn *connection) (struct{}, error) {
				return struct{}{}, readStream(ctx, conn, request, &pin, deliver)
			})
			if err == nil {
				return
			}
			if !err.final() {
				if !logged {
					logged = true
					c.log.InfoContext(ctx, "a watch broke, reconnecting", "namespace", target.GetNamespace(), "error", err)
				}
				err.cause = c.sleep(ctx, backoff.Next(err.RetryAfter))
			}
			if err.final() {
				yield(nil, c.forgetIfRefused(target, err))
				return
			}
		}
	}
}

// readStream returns nil only if deliver returns false.
func readStream(ctx context.Context, broker brokerv1.BrokerServiceClient, request *brokerv1.WatchTokenRequest, pin *Pin, deliver func(*Token) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := broker.WatchToken(ctx, request)
	if err != nil {
		return err
	}
	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return &Error{Code: codes.Unavailable, Message: "the stream ended"}
		}
		if err != nil {
			return err
		}
		token, err := newToken(request.GetTarget(), request.GetOptions(), reply.GetToken())
		if err != nil {
			return err
		}
		if err := pin.Check(token.Identity); err != nil || !deliver(token) {
			return err
		}
	}
}

// withoutOneTimeOptions returns options without those that apply to one token only.
func withoutOneTimeOptions(options *brokerv1.TokenOptions) *brokerv1.TokenOptions {
	if options == nil {
		return nil
	}
	options = proto.CloneOf(options)
	options.RejectedFingerprint = ""
	if azure := options.GetAzure(); azure != nil {
		azure.Claims = ""
		if proto.Size(azure) == 0 {
			options.Azure = nil
		}
	}
	return options
}
