package grpcapi

import (
	"context"
	"time"

	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// healthService is gRPC's health service, answering from Broker.Ready.
type healthService struct {
	*health.Server
	ready func(context.Context) error
}

func newHealth(ready func(context.Context) error) healthService {
	return healthService{health.NewServer(), ready}
}

func (h healthService) Check(ctx context.Context, req *grpc_health_v1.HealthCheckRequest) (*grpc_health_v1.HealthCheckResponse, error) {
	h.update(ctx)
	return h.Server.Check(ctx, req)
}

// Watch gives every unknown service one name, since the library keeps a caller's text as long as the stream.
func (h healthService) Watch(req *grpc_health_v1.HealthCheckRequest, stream grpc_health_v1.Health_WatchServer) error {
	if name := req.GetService(); name != "" && name != brokerv1.BrokerService_ServiceDesc.ServiceName {
		req.Service = "unknown"
	}
	return h.Server.Watch(req, stream)
}

// updateUntilDone keeps health watches current until ctx ends.
func (h healthService) updateUntilDone(ctx context.Context) {
	defer h.Shutdown()
	wait.UntilWithContext(ctx, h.update, time.Second)
}

func (h healthService) update(ctx context.Context) {
	status := grpc_health_v1.HealthCheckResponse_SERVING
	if h.ready(ctx) != nil {
		status = grpc_health_v1.HealthCheckResponse_NOT_SERVING
	}
	h.SetServingStatus("", status)
	h.SetServingStatus(brokerv1.BrokerService_ServiceDesc.ServiceName, status)
}
