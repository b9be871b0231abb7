// Floor is the least that a gRPC server can do: the broker's TLS, and a fixed reply.
// The benchmarks measure the broker against it.
//
// Usage: floor CERT KEY CA AZURE_REPLY AWS_REPLY
package main

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"runtime/debug"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/mtls"
)

type floor struct {
	brokerv1.UnimplementedBrokerServiceServer
	azure, aws *brokerv1.GetTokenResponse
}

func (f floor) GetToken(_ context.Context, req *brokerv1.GetTokenRequest) (*brokerv1.GetTokenResponse, error) {
	if req.GetTarget().GetAzure() != nil {
		return f.azure, nil
	}
	return f.aws, nil
}

func main() {
	debug.SetGCPercent(400)
	certificates, err := mtls.Load(mtls.Files{Cert: os.Args[1], Key: os.Args[2], CA: os.Args[3]}, nil)
	check(err)
	server := grpc.NewServer(grpc.Creds(certificates.ServerCredentials()), grpc.NumStreamWorkers(64))
	brokerv1.RegisterBrokerServiceServer(server, floor{azure: readReply(os.Args[4]), aws: readReply(os.Args[5])})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(err)
	fmt.Println("serving on", l.Addr())
	check(server.Serve(l))
}

func readReply(path string) *brokerv1.GetTokenResponse {
	data, err := os.ReadFile(path)
	check(err)
	var reply brokerv1.GetTokenResponse
	check(proto.Unmarshal(data, &reply))
	return &reply
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
