// Awscluster is an example of a controller that gets all its credentials from the broker. It
// shows, for each AWSCluster, who its identity is in AWS. See docs/how-to/controllers.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/go-logr/logr"
	ctrl "sigs.k8s.io/controller-runtime"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/credbroker/credbroker/client"
)

func main() {
	var options client.Options
	address := flag.String("broker", "", "the broker: HOST:PORT or unix://PATH")
	flag.StringVar(&options.CAFile, "ca", "", "PEM file of the broker's CA")
	flag.StringVar(&options.CertFile, "cert", "", "PEM file of the client certificate")
	flag.StringVar(&options.KeyFile, "key", "", "PEM file of its key")
	flag.StringVar(&options.EnrollTokenFile, "enroll-token-file", "", "file of a ServiceAccount token, in place of --cert and --key")
	flag.Parse()
	options.Logger = slog.Default()

	ctrl.SetLogger(logr.FromSlogHandler(slog.Default().Handler()))
	if err := run(ctrl.SetupSignalHandler(), *address, options); err != nil {
		fmt.Fprintln(os.Stderr, "awscluster:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, address string, options client.Options) error {
	broker, err := client.New(address, options)
	if err != nil {
		return err
	}
	defer broker.Close()

	// The base has no credentials, so that no mistake can fall back on the pod's own.
	base, err := config.LoadDefaultConfig(ctx, config.WithCredentialsProvider(aws.AnonymousCredentials{}))
	if err != nil {
		return err
	}
	cluster, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(cluster, ctrl.Options{Scheme: newScheme(), Metrics: metricsserver.Options{BindAddress: "0"}})
	if err != nil {
		return err
	}
	if err := setup(mgr, broker, base); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
