// Package serve is the serve command: it wires a Reader, the resolver and the server together.
package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"regexp"
	"runtime/debug"
	"syscall"
	"time"

	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
	smithylog "github.com/aws/smithy-go/logging"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/cloudhttp"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/server"
)

var regionPattern = regexp.MustCompile(`^[a-z]+(-[a-z0-9]+)+$`)

type serveFlags struct {
	listen listenFlags
	pods   podFlags
	policy cliflags.Policy
	kube   cliflags.Kube
	limits limitFlags
	log    cliflags.Log

	version       string
	manifests     string
	maxStaleness  time.Duration
	auditLog      string
	opsListen     string
	otlpEndpoint  string
	awsRegion     string
	shutdownDelay time.Duration
}

// NewCommand returns the serve command.
func NewCommand() *cobra.Command {
	var f serveFlags
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the broker",
		Long: `Run the broker, on a Kubernetes cluster's objects or on a folder of manifests.

The audit log goes to stdout, and the broker's own log to stderr. The broker's own
cloud identity comes from the SDKs' usual variables, such as AWS_ROLE_ARN and
AZURE_FEDERATED_TOKEN_FILE.`,
		Example: `  # A shared service in a cluster.
  credbroker serve --tls-cert tls.crt --tls-key tls.key --client-ca ca.crt --ops-listen :8080

  # A sidecar, on a folder of manifests.
  credbroker serve --listen unix:///run/credbroker/broker.sock --manifests /etc/credbroker`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.version = cmd.Root().Version
			return f.run(cmd.Context(), cmd.OutOrStdout(), f.log.Logger(cmd.ErrOrStderr()))
		},
	}
	f.bind(cmd.Flags())
	return cmd
}

func (f *serveFlags) bind(flags *pflag.FlagSet) {
	flags.SortFlags = false
	f.listen.bind(flags)
	f.pods.bind(flags)
	flags.StringVar(&f.manifests, "manifests", "", "read objects from this `folder`, not from a cluster")
	f.kube.BindReader(flags)
	f.kube.BindWriters(flags)
	flags.DurationVar(&f.maxStaleness, "max-staleness", resolver.DefaultMaxStaleness, "how long to serve the last view of objects that can no longer be read")
	f.policy.Bind(flags)
	flags.StringVar(&f.awsRegion, "aws-region", "", "the `region` whose STS is called, for roles in its partition (default: $AWS_REGION, then us-east-1)")
	f.limits.bind(flags)
	flags.StringVar(&f.auditLog, "audit-log", "-", "append the audit log to this `file`; - is stdout")
	f.log.Bind(flags)
	flags.StringVar(&f.opsListen, "ops-listen", "", "serve /healthz, /readyz and /metrics over plain HTTP on this `address` (default: nowhere)")
	flags.StringVar(&f.otlpEndpoint, "otlp-endpoint", "", "send traces to this OTLP gRPC `URL`, such as https://collector:4317 (default: no traces)")
	flags.DurationVar(&f.shutdownDelay, "shutdown-delay", 0, "after SIGTERM, how long to serve while unready, so that a Service can notice")
}

// source is a Reader that has to be run.
type source interface {
	resolver.Reader
	Run(context.Context) error
}

func (f *serveFlags) openSource(kinds resolver.Kinds, log *slog.Logger) (source, error) {
	switch {
	case f.maxStaleness <= 0:
		return nil, errors.New("--max-staleness must be positive")
	case f.manifests == "" && f.policy.ServiceAccountTokens != "":
		return nil, errors.New("--service-account-tokens goes with --manifests: a cluster issues its own tokens")
	case f.manifests == "":
		return f.kube.OpenReader(kinds, f.maxStaleness, log, f.policy.SecretNamespaces()...)
	case f.kube.Kubeconfig != "" || len(f.kube.Namespaces) > 0 || f.kube.WriteStatus || f.kube.WriteEvents || f.kube.CreateControllerIdentity:
		return nil, errors.New("--manifests cannot be combined with --kubeconfig, --watch-namespaces, --write-status, --write-events or --aws-create-controller-identity")
	}
	// Parsing leaves as much garbage as objects, and the runtime is slow to give it back.
	defer debug.FreeOSMemory()
	return folder.Open([]string{f.manifests}, folder.Options{
		Kinds: kinds, MaxStaleness: f.maxStaleness, ServiceAccountTokens: f.policy.ServiceAccountTokens, Logger: log,
	})
}

func (f *serveFlags) run(ctx context.Context, stdout io.Writer, log *slog.Logger) error {
	config, kinds, err := f.policy.Parse()
	if err := errors.Join(err, f.limits.validate()); err != nil {
		return err
	}
	signal.Ignore(syscall.SIGHUP) // until there is an audit file to reopen
	registry := newRegistry()
	registry.MustRegister(prometheus.NewCounterFunc(prometheus.CounterOpts{
		Name: "credbroker_log_lines_dropped_total", Help: "Lines of the broker's own log that were dropped, since they came too fast or stderr was full.",
	}, f.log.Dropped))
	listen, certificates, err := f.listen.prepare(registry, f.version, log)
	if err != nil {
		return err
	}
	listeners, cluster, err := f.preparePodListeners(certificates, config.AWSAudiences, registry, log)
	if err != nil {
		return err
	}
	setGCPercent(startingGCPercent)
	objects, err := f.openSource(kinds, log)
	if err != nil {
		return err
	}
	r, err := resolver.New(objects, config)
	if err != nil {
		return err
	}
	broker, closeBroker, err := f.newServer(ctx, r, cluster, stdout, registry, log)
	if err != nil {
		return err
	}
	defer closeBroker()

	// The Reader and the ops port outlive the signal, for the requests that drain.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	tasks, running := errgroup.WithContext(running)
	tasks.Go(func() error { return objects.Run(running) })
	tasks.Go(func() error { return paceCollector(running, broker.Ready) })
	tasks.Go(func() error { return serveOps(running, f.opsListen, broker.Ready, registry, log) })
	tasks.Go(func() error { return f.runWriters(running, r, broker, log) })
	tasks.Go(func() error {
		defer stop()
		serving, drain := context.WithCancel(running)
		defer drain()
		defer context.AfterFunc(ctx, func() {
			log.Info("shutting down", "delay", f.shutdownDelay.String())
			broker.MarkUnready()
			time.AfterFunc(f.shutdownDelay, drain)
		})()
		all, serving := errgroup.WithContext(serving)
		for _, serve := range append(listeners, listen) {
			all.Go(func() error { return serve(serving, broker) })
		}
		return all.Wait()
	})
	return tasks.Wait()
}

func (f *serveFlags) newServer(ctx context.Context, r *resolver.Resolver, cluster server.Cluster, stdout io.Writer, registry prometheus.Registerer, log *slog.Logger) (*server.Server, func(), error) {
	options := server.Options{
		Logger: log, Metrics: registry, Limits: f.limits.Limits,
		Cluster: cluster, TrustDomain: f.pods.trustDomain, MaxStaleness: f.maxStaleness,
		AzureFederatedTokenFile: os.Getenv("AZURE_FEDERATED_TOKEN_FILE"),
	}
	var err error
	// The default region is for the SDK's own call to STS, under IRSA. The SDK's logger
	// writes straight to stderr, and can quote a reply.
	options.AWS, err = awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(f.awsRegion), awsconfig.WithDefaultRegion("us-east-1"), awsconfig.WithLogger(smithylog.Nop{}),
		awsconfig.WithHTTPClient(awshttp.NewBuildableClient().WithTransportOptions(cloudhttp.UseProxy)))
	if err != nil {
		return nil, nil, fmt.Errorf("reading --aws-region and the AWS_ variables: %w", err)
	}
	if !regionPattern.MatchString(options.AWS.Region) {
		return nil, nil, fmt.Errorf("--aws-region: %q is not a region such as eu-west-1", options.AWS.Region)
	}

	audit, err := openAuditLog(f.auditLog, stdout, log)
	if err != nil {
		return nil, nil, err
	}
	var flushTraces func()
	if options.Tracing, flushTraces, err = startTracing(ctx, f.otlpEndpoint, f.version, log); err != nil {
		return nil, nil, err
	}
	broker, err := server.New(r, audit, options)
	if err != nil {
		flushTraces()
		return nil, nil, err
	}
	return broker, func() {
		broker.Close()
		flushTraces()
	}, nil
}
