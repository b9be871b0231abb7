// Package scripted is a broker that says what a test tells it to. It is for the
// clients' own behaviour, and works in memory and in virtual time.
package scripted

import (
	"context"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
)

// What every token's identity and every config holds.
const (
	ClientID  = "c11e0000-0000-0000-0000-00000000000a"
	AccountID = "111122223333"
	Region    = "eu-west-1"
)

// Answer decides one request.
type Answer func(context.Context, *brokerv1.Target) (*brokerv1.Token, error)

// Token answers with a token whose fingerprint is name and whose secrets are
// "secret-" and name. A zero lifetime means static keys.
func Token(name string, lifetime time.Duration) Answer {
	return func(_ context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
		token := &brokerv1.Token{
			Cloud:       &brokerv1.Token_Azure{Azure: &brokerv1.AzureToken{AccessToken: "secret-" + name}},
			RefreshAt:   timestamppb.New(time.Now().Add(5 * time.Minute)),
			Fingerprint: name,
			Identity:    &brokerv1.Identity{Source: "Secret/team-a/" + name, LastCredential: name, SubscriptionId: "subscription", ClientId: ClientID},
		}
		keys := &brokerv1.AWSToken{AccessKeyId: name, SecretAccessKey: "secret-" + name}
		if lifetime != 0 {
			token.ExpiresAt, keys.SessionToken = timestamppb.New(time.Now().Add(lifetime)), "secret-session"
		}
		if target.GetAws() != nil {
			token.Cloud = &brokerv1.Token_Aws{Aws: keys}
			token.Identity = &brokerv1.Identity{Source: "AWSClusterRoleIdentity/" + name, AccountId: AccountID}
		}
		return token, nil
	}
}

// With returns an answer whose token has a changed identity.
func (a Answer) With(change func(*brokerv1.Identity)) Answer {
	return func(ctx context.Context, target *brokerv1.Target) (*brokerv1.Token, error) {
		token, err := a(ctx, target)
		if err == nil {
			change(token.GetIdentity())
		}
		return token, err
	}
}

// Elsewhere puts an identity in another subscription or account.
func Elsewhere(i *brokerv1.Identity) {
	if i.GetAccountId() != "" {
		i.AccountId = "444455556666"
	} else {
		i.SubscriptionId = "other"
	}
}

// Global makes an identity the global Azure credential, in the same subscription.
func Global(i *brokerv1.Identity) { i.LastCredential, i.Level = "", brokerv1.Level_LEVEL_GLOBAL }

// Fail answers with an error in the broker's form.
func Fail(reason brokerv1.Reason, retryAfter time.Duration) Answer {
	return func(context.Context, *brokerv1.Target) (*brokerv1.Token, error) {
		st, err := status.New(reason.Code(), "as scripted").WithDetails(
			&errdetails.ErrorInfo{Domain: brokerv1.ErrorDomain, Reason: string(reason)},
			&errdetails.RetryInfo{RetryDelay: durationpb.New(retryAfter)},
		)
		if err != nil {
			return nil, err
		}
		return nil, st.Err()
	}
}

// Hang never answers.
func Hang(ctx context.Context, _ *brokerv1.Target) (*brokerv1.Token, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// Request is what a client sent, and when.
type Request struct {
	At      time.Time
	Options *brokerv1.TokenOptions
}

// Broker serves GetToken, WatchToken and GetClientConfig.
type Broker struct {
	brokerv1.UnimplementedBrokerServiceServer

	mu       sync.Mutex // guards the rest
	answers  []Answer
	changed  chan struct{}
	requests []Request
	server   *grpc.Server
	listener *bufconn.Listener
}

// Start returns a running broker and a client of it.
func Start(t testing.TB, answers ...Answer) (*Broker, *client.Client) {
	t.Helper()
	b := &Broker{answers: answers, changed: make(chan struct{})}
	b.Resume()
	c, err := client.New("unix:///in-memory", client.Options{DialOptions: []grpc.DialOption{grpc.WithContextDialer(b.dial)}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = c.Close()
		b.Kill()
	})
	return b, c
}

func (b *Broker) dial(ctx context.Context, _ string) (net.Conn, error) {
	b.mu.Lock()
	listener := b.listener
	b.mu.Unlock()
	return listener.DialContext(ctx)
}

// Kill drops every connection and accepts no more.
func (b *Broker) Kill() {
	b.mu.Lock()
	server, listener := b.server, b.listener
	b.mu.Unlock()
	_ = listener.Close()
	server.Stop()
}

// Resume undoes Kill.
func (b *Broker) Resume() {
	server := grpc.NewServer(grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}))
	brokerv1.RegisterBrokerServiceServer(server, b)
	listener := bufconn.Listen(1 << 16)
	go func() { _ = server.Serve(listener) }()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.server, b.listener = server, listener
}

// Script sets the next answers, of which the last repeats, and has open watches
// ask again.
func (b *Broker) Script(answers ...Answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	close(b.changed)
	b.answers, b.changed = answers, make(chan struct{})
}

// Requests returns every request so far.
func (b *Broker) Requests() []Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

func (b *Broker) next(options *brokerv1.TokenOptions) (Answer, <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.requests = append(b.requests, Request{time.Now(), options})
	answer := b.answers[0]
	if len(b.answers) > 1 {
		b.answers = b.answers[1:]
	}
	return answer, b.changed
}

// GetToken gives the next answer.
func (b *Broker) GetToken(ctx context.Context, request *brokerv1.GetTokenRequest) (*brokerv1.GetTokenResponse, error) {
	answer, _ := b.next(request.GetOptions())
	token, err := answer(ctx, request.GetTarget())
	return &brokerv1.GetTokenResponse{Token: token}, err
}

// WatchToken gives the next answer, and another after each Script.
func (b *Broker) WatchToken(request *brokerv1.WatchTokenRequest, stream brokerv1.BrokerService_WatchTokenServer) error {
	for {
		answer, changed := b.next(request.GetOptions())
		token, err := answer(stream.Context(), request.GetTarget())
		if err != nil {
			return err
		}
		if err := stream.Send(&brokerv1.WatchTokenResponse{Token: token}); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

// GetClientConfig describes the public clouds, if the next answer is a token.
func (b *Broker) GetClientConfig(ctx context.Context, request *brokerv1.GetClientConfigRequest) (*brokerv1.GetClientConfigResponse, error) {
	answer, _ := b.next(nil)
	token, err := answer(ctx, request.GetTarget())
	reply := &brokerv1.GetClientConfigResponse{Identity: token.GetIdentity()}
	if request.GetTarget().GetAws() != nil {
		reply.Cloud = &brokerv1.GetClientConfigResponse_Aws{Aws: &brokerv1.AWSConfig{Region: Region, Partition: "aws"}}
	} else {
		reply.Cloud = &brokerv1.GetClientConfigResponse_Azure{Azure: &brokerv1.AzureConfig{
			ArmEndpoint: "https://management.azure.com",
			ArmAudience: "https://management.core.windows.net/",
		}}
	}
	return reply, err
}

// Azure returns an Azure target.
func Azure(namespace string) *brokerv1.Target {
	return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Azure{Azure: &brokerv1.AzureTarget{}}}
}

// AWS returns an AWS target.
func AWS(namespace string) *brokerv1.Target {
	return &brokerv1.Target{Namespace: namespace, Cloud: &brokerv1.Target_Aws{Aws: &brokerv1.AWSTarget{}}}
}
