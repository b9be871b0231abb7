package grpcapi

import (
	"context"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"math/rand/v2"
	"net"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
	"github.com/credbroker/credbroker/server/internal/podauth"
)

// Enrollment configures ServeEnrollment, as server.EnrollmentOptions do.
type Enrollment struct {
	TLS      *tls.Config
	Audience string
	CA       func() (*x509.Certificate, crypto.Signer)
	Duration time.Duration
}

// ServeEnrollment serves EnrollmentService until ctx ends, and then drains.
func (a *API) ServeEnrollment(ctx context.Context, l net.Listener, config Enrollment) error {
	const streamsPerConnection = 1
	g := a.newServer(credentials.NewTLS(config.TLS), streamsPerConnection,
		// Unauthenticated peers can hold these connections, so their buffers are small and their lives are short.
		grpc.ReadBufferSize(0), grpc.WriteBufferSize(0),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 30 * time.Second, MaxConnectionAgeGrace: DrainTimeout}))
	// Other controllers request unbound tokens for a tenant, and send them where the tenant says.
	policy := podauth.Policy{Name: "enroll", Audiences: []podauth.Audience{{Name: config.Audience, Access: resolver.Enrolled}}, Strict: true}
	brokerv1.RegisterEnrollmentServiceServer(g, &enrollmentService{Enrollment: config, broker: a.Broker, pods: a.Accounts.Listener(a.Broker, policy)})
	return a.serveAndDrain(ctx, g, l)
}

type enrollmentService struct {
	brokerv1.UnimplementedEnrollmentServiceServer
	Enrollment
	broker *broker.Broker
	pods   *podauth.Listener
}

func (s *enrollmentService) Enroll(ctx context.Context, req *brokerv1.EnrollRequest) (*brokerv1.EnrollResponse, error) {
	from, _ := peer.FromContext(ctx)
	pod, caller, err := s.pods.Authenticate(ctx, from.Addr.String(), req.GetToken())
	if err != nil {
		return nil, statusOf(err)
	}
	c := &broker.Call{Method: broker.Enroll, Caller: caller, Target: &brokerv1.Target{Namespace: pod.Namespace}}
	err = s.broker.Answer(ctx, c, func(*resolver.Resolver) error {
		key, err := mtls.PublicKeyOfCSR(req.GetCsr())
		if err != nil {
			return refusal.New(brokerv1.ReasonInvalidRequest, "", "csr %v", err)
		}
		ca, caKey := s.CA()
		c.Certificate, err = mtls.IssueEnrolled(ca, caKey, key, caller.Name, pod.UID, s.Duration)
		return err
	})
	if err != nil {
		return nil, statusOf(err)
	}
	// The jitter spreads out pods that started together.
	renewAfter := time.Duration(float64(time.Until(c.Certificate.NotAfter)) * (0.45 + 0.1*rand.Float64()))
	return &brokerv1.EnrollResponse{
		Certificate: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate.Raw})),
		Caller:      caller.Name,
		ExpiresAt:   timestamppb.New(c.Certificate.NotAfter),
		RenewAt:     timestamppb.New(time.Now().Add(renewAfter)),
	}, nil
}
