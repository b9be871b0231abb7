// Package statusclient makes the many calls of StatusService that one question needs.
package statusclient

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/retry"
)

const (
	// probesAtOnce leaves most of the broker's calls to the clouds for real requests.
	probesAtOnce = 4
	// longerThanAnyToken makes the broker ask the cloud even if it has a token.
	longerThanAnyToken = 48 * time.Hour
	// maxRateLimitWait is how long one probe waits for the broker's limits.
	maxRateLimitWait = 2 * time.Minute
)

// List returns one replica's name, and all its pages.
func List(ctx context.Context, broker *client.Client, namespace string) (replica string, all []*brokerv1.CredentialStatus, _ error) {
	for request := (&brokerv1.ListCredentialsRequest{Namespace: namespace}); ; {
		page, err := broker.ListCredentials(ctx, request)
		all, request.PageToken = append(all, page.GetCredentials()...), page.GetNextPageToken()
		if err != nil || request.PageToken == "" {
			return page.GetReplica(), all, err
		}
	}
}

// CanProbe reports whether the caller may probe c, and c is meant to work.
func CanProbe(c *brokerv1.CredentialStatus) bool {
	return c.GetProbeTarget() != nil && c.GetState() != credstatus.Disabled
}

// Failures holds the error of each probe that failed, by the credential's source.
type Failures map[string]*client.Error

// ProbeAll probes each credential, with timeout for each call. After each it calls progress, never
// twice at once. It fails only if ctx ends or the broker cannot be reached.
func ProbeAll(ctx context.Context, broker *client.Client, credentials []*brokerv1.CredentialStatus, timeout time.Duration, progress func(done, failed int)) (Failures, error) {
	var (
		mu       sync.Mutex // guards done and failures
		done     int
		failures = Failures{}
	)
	probes, running := errgroup.WithContext(ctx)
	probes.SetLimit(probesAtOnce)
	for _, c := range credentials {
		if running.Err() != nil {
			break
		}
		probes.Go(func() error {
			failure := probe(running, broker, c.GetProbeTarget(), timeout)
			if failure != nil && failure.Reason == "" && failure.Code != codes.DeadlineExceeded {
				return failure
			}
			mu.Lock()
			defer mu.Unlock()
			if done++; failure != nil {
				failures[c.GetSource()] = failure
			}
			progress(done, len(failures))
			return nil
		})
	}
	if err := probes.Wait(); ctx.Err() == nil {
		return failures, err
	}
	return nil, ctx.Err()
}

func probe(ctx context.Context, broker *client.Client, target *brokerv1.Target, timeout time.Duration) *client.Error {
	request := &brokerv1.ProbeCredentialRequest{Target: target, Options: &brokerv1.TokenOptions{MinValidity: durationpb.New(longerThanAnyToken)}}
	backoff, giveUp := retry.Backoff{Min: time.Second, Max: 10 * time.Second}, time.Now().Add(maxRateLimitWait)
	for {
		limited, cancel := context.WithTimeout(ctx, timeout)
		_, err := broker.ProbeCredential(limited, request)
		cancel()
		failure, _ := errors.AsType[*client.Error](err)
		if failure == nil || failure.Reason != brokerv1.ReasonRateLimited || time.Now().After(giveUp) {
			return failure
		}
		if !retry.Sleep(ctx, backoff.Next(failure.RetryAfter)) {
			return failure
		}
	}
}

// Mark makes a problem of each credential whose probe failed and whose state does not show it, as
// when the request was refused before it reached the credential.
func (f Failures) Mark(credentials []*brokerv1.CredentialStatus) {
	for _, c := range credentials {
		if failure := f[c.GetSource()]; failure != nil && !credstatus.IsError(c.GetState()) {
			c.State, c.Problem = credstatus.Failing, true
			c.LastError = &brokerv1.CredentialError{Reason: string(failure.Reason), Message: "the probe failed: " + failure.Error(), Time: timestamppb.Now()}
		}
	}
}
