package aws

import (
	"context"
	"errors"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
)

const (
	// The SDK's cache keeps credentials to their last second, and even beyond it.
	renewOwnWithin = 10 * time.Minute
	// ownRetrieveTimeout leaves a fetch enough time to continue with the last credentials.
	ownRetrieveTimeout = 5 * time.Second
)

// ownCredentials are the broker's own. The SDK's cache renews early only by forgetting
// what it has, so the last valid credentials are kept here too.
type ownCredentials struct {
	provider sdk.CredentialsProvider // may be nil

	mu      sync.Mutex // guards the fields below
	last    sdk.Credentials
	renewAt time.Time // when the SDK's cache may be emptied again
	retryAt time.Time // when a provider that failed is asked again, while last is valid
}

// get returns valid credentials, if possible with a key ID other than rejectedKeyID. Its error is safe to show.
func (o *ownCredentials) get(ctx context.Context, rejectedKeyID string) (sdk.Credentials, error) {
	if o.provider == nil {
		return sdk.Credentials{}, errors.New("no credentials are configured")
	}
	last, ask := o.prepare(rejectedKeyID)
	if !ask {
		return last, nil
	}
	if isValid(last) {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, ownRetrieveTimeout)
		defer cancel()
	}
	current, err := o.provider.Retrieve(ctx)

	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case err == nil && isValid(current):
		o.last = current
	case isValid(o.last):
		o.retryAt = time.Now().Add(renewInterval)
	case err != nil:
		return sdk.Credentials{}, errors.New(describeOwnFailure(err))
	default:
		return sdk.Credentials{}, errors.New("the credentials have expired")
	}
	return o.last, nil
}

// prepare empties the SDK's cache if a renewal is due, and reports whether to ask the provider.
func (o *ownCredentials) prepare(rejectedKeyID string) (last sdk.Credentials, ask bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	now := time.Now()
	if isValid(o.last) && now.Before(o.retryAt) {
		return o.last, false
	}
	rejected := rejectedKeyID != "" && rejectedKeyID == o.last.AccessKeyID
	nearEnd := o.last.CanExpire && o.last.Expires.Sub(now) < renewOwnWithin
	if sdkCache, ok := o.provider.(*sdk.CredentialsCache); ok && (rejected || nearEnd) && !now.Before(o.renewAt) {
		sdkCache.Invalidate()
		o.renewAt = now.Add(renewInterval)
	}
	return o.last, true
}

func isValid(c sdk.Credentials) bool { return c.HasKeys() && !c.Expired() }
