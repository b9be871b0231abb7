package server_test

import (
	"context"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/catalog"
)

func TestGRPCsUsualMetricsCountEveryCall(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.start(e.tenants()...)
		e.token(fx.Azure("a", nil))
		e.refused(fx.AWS("b", "Role/r"), brokerv1.ReasonNamespaceNotAllowed)
		e.watch(fx.Azure("a", nil), nil).got(1)
		const unary = `grpc_method="GetToken",grpc_service="credbroker.v1.BrokerService",grpc_type="unary"}`
		testenv.WantMentions(t, e.metricsText(),
			`grpc_server_started_total{`+unary+" 2", `grpc_server_msg_received_total{`+unary+" 2", `grpc_server_msg_sent_total{`+unary+" 1",
			`grpc_server_handled_total{grpc_code="OK",`+unary+" 1", `grpc_server_handled_total{grpc_code="PermissionDenied",`+unary+" 1",
			`grpc_server_handled_total{grpc_code="Internal",`+unary+" 0",
			`grpc_server_msg_sent_total{grpc_method="WatchToken",grpc_service="credbroker.v1.BrokerService",grpc_type="server_stream"} 1`)
		testenv.WantMentions(t, e.log.String(), `"msg":"finished call"`, `"grpc.code":"PermissionDenied"`, `"caller":"`+fx.Caller)
	})
}

// panickingReader panics on a consistent read.
type panickingReader struct{ resolver.Reader }

func (r panickingReader) View(ctx context.Context, consistent bool) (catalog.View, error) {
	if consistent {
		panic("PLANTED")
	}
	return r.Reader.View(ctx, consistent)
}

func TestAPanicIsAuditedAsInternalAndItsValueIsNotShown(t *testing.T) {
	simulate(t, func(t *testing.T, e *environment) {
		e.wrap = func(r resolver.Reader) resolver.Reader { return panickingReader{r} }
		e.start(e.tenants()...)
		target := fx.Azure("a", nil)
		target.ConsistentRead = true
		_, err := e.try(target, nil)
		wantRefusal(t, err, brokerv1.ReasonInternal)
		e.watch(target, nil).ends(brokerv1.ReasonInternal)
		if lines := e.auditLines(); len(lines) != 2 || lines[1]["reason"] != "INTERNAL" || strings.Contains(err.Error()+e.log.String(), "PLANTED") {
			t.Errorf("the audit log has %v, and the log %s", lines, e.log.String())
		}
	})
}
