package serve

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/mtls"
	"github.com/credbroker/credbroker/server"
)

// podListener is a listener on which a pod presents its ServiceAccount's token. It has the flags
// --NAME-listen and --NAME-audience.
type podListener struct {
	name, what, protocol string
	serve                func(*server.Server, context.Context, server.PodListener) error

	address, audience string
}

type podFlags struct {
	listeners   []*podListener // enrollment first
	trustDomain string

	caCert, caKey  string
	ca             *mtls.EnrollmentCA
	enrollDuration time.Duration
}

func (f *podFlags) bind(flags *pflag.FlagSet) {
	enroll := func(s *server.Server, ctx context.Context, l server.PodListener) error {
		return s.ServeEnrollment(ctx, l, f.ca.Signer, f.enrollDuration)
	}
	f.listeners = []*podListener{
		{name: "enroll", what: "enrollment", protocol: "h2", serve: enroll},
		{name: "sts", what: "the STS endpoint", protocol: "http/1.1", serve: (*server.Server).ServeSTS},
		{name: "entra", what: "the Entra endpoint", protocol: "http/1.1", serve: (*server.Server).ServeEntra},
	}
	for _, l := range f.listeners {
		flags.StringVar(&l.address, l.name+"-listen", "", "serve "+l.what+" to pods on this `HOST:PORT` (default: nowhere)")
		flags.StringVar(&l.audience, l.name+"-audience", "credbroker-"+l.name, "the `audience` of a token for "+l.what)
	}
	flags.StringVar(&f.caCert, "enroll-ca-cert", "", "PEM `file` of the CA that signs enrolled certificates, and during a rotation of the other one too")
	flags.StringVar(&f.caKey, "enroll-ca-key", "", "PEM `file` of that CA's key")
	flags.DurationVar(&f.enrollDuration, "enroll-duration", time.Hour, "the life of an enrolled certificate")
	flags.StringVar(&f.trustDomain, "trust-domain", "cluster.local", "a ServiceAccount is the caller spiffe://`DOMAIN`/ns/NAMESPACE/sa/NAME")
}

// preparePodListeners returns the listeners that are turned on, and the cluster if there are any.
// certificates is nil for a Unix socket.
func (f *serveFlags) preparePodListeners(certificates *mtls.Source, awsAudiences []string, registry prometheus.Registerer, log *slog.Logger) ([]serveFunc, server.Cluster, error) {
	enrolls := f.pods.listeners[0].address != ""
	on := slices.DeleteFunc(slices.Clone(f.pods.listeners), func(l *podListener) bool { return l.address == "" })
	switch {
	case !enrolls && f.pods.caCert+f.pods.caKey != "":
		return nil, nil, errors.New("--enroll-ca-cert and --enroll-ca-key go with --enroll-listen")
	case len(on) == 0:
		return nil, nil, nil
	case f.manifests != "":
		return nil, nil, fmt.Errorf("--%s-listen: pods' tokens need a cluster, whose API server reviews them: remove --manifests", on[0].name)
	case certificates == nil:
		return nil, nil, fmt.Errorf("--%s-listen needs the broker's certificate: give --listen a HOST:PORT", on[0].name)
	}
	config, err := cliflags.LoadKubeconfig(f.kube.Kubeconfig)
	if err != nil {
		return nil, nil, err
	}
	if err := f.pods.checkAudiences(append(audiencesOf(config.BearerToken), awsAudiences...)); err != nil {
		return nil, nil, err
	}
	if enrolls {
		if err := f.pods.loadEnrollmentCA(certificates, registry, log); err != nil {
			return nil, nil, err
		}
	}
	var listeners []serveFunc
	for _, l := range on {
		listeners = append(listeners, func(ctx context.Context, broker *server.Server) error {
			listener, err := net.Listen("tcp", l.address)
			if err != nil {
				return fmt.Errorf("--%s-listen: %w", l.name, err)
			}
			log.Info("serving "+l.what, l.name+"_address", listener.Addr().String())
			return l.serve(broker, ctx, server.PodListener{Listener: listener, TLS: certificates.ServerOnlyConfig(l.protocol), Audience: l.audience})
		})
	}
	config.QPS = -1 // The server shares its requests fairly, which one queue would not.
	client, err := kubernetes.NewForConfig(config)
	return listeners, cluster{client}, err
}

// cluster implements server.Cluster.
type cluster struct{ client *kubernetes.Clientset }

func (c cluster) ReviewToken(ctx context.Context, review *authenticationv1.TokenReview) (*authenticationv1.TokenReview, error) {
	return c.client.AuthenticationV1().TokenReviews().Create(ctx, review, metav1.CreateOptions{})
}

func (c cluster) ServiceAccount(ctx context.Context, namespace, name string) (*corev1.ServiceAccount, error) {
	return c.client.CoreV1().ServiceAccounts(namespace).Get(ctx, name, metav1.GetOptions{})
}

func (f *podFlags) loadEnrollmentCA(certificates *mtls.Source, registry prometheus.Registerer, log *slog.Logger) (err error) {
	if f.caCert == "" || f.caKey == "" {
		return errors.New("--enroll-listen needs --enroll-ca-cert and --enroll-ca-key")
	}
	// A certificate's times are whole seconds, and it outlives its pod.
	if f.enrollDuration < 2*time.Second || f.enrollDuration > 24*time.Hour {
		return errors.New("--enroll-duration must be from 2s to 24h")
	}
	if f.ca, err = mtls.LoadEnrollmentCA(f.caCert, f.caKey, log); err == nil {
		err = certificates.TrustEnrolled(f.ca)
	}
	if err != nil {
		return fmt.Errorf("--enroll-ca-cert or --enroll-ca-key: %w", err)
	}
	registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "credbroker_enrollment_ca_expiry_timestamp_seconds", Help: "When the CA that signs enrolled certificates expires.",
	}, func() float64 {
		cert, _ := f.ca.Signer()
		return float64(cert.NotAfter.Unix())
	}))
	return nil
}

// checkAudiences refuses an audience that something else accepts. Whoever is sent a token for it
// could otherwise present that token here.
func (f *podFlags) checkAudiences(taken []string) error {
	for i, l := range f.listeners {
		if same := slices.IndexFunc(f.listeners, func(other *podListener) bool { return other.audience == l.audience }); same != i {
			return fmt.Errorf("--%s-audience and --%s-audience must differ", f.listeners[same].name, l.name)
		}
		isWellKnown := l.audience == "sts.amazonaws.com" || strings.HasPrefix(l.audience, "api://AzureADTokenExchange") || strings.Contains(l.audience, "kubernetes.default")
		if isWellKnown || slices.Contains(taken, l.audience) {
			return fmt.Errorf("--%s-audience: %q is the API server's or a cloud's: choose one that only the broker accepts", l.name, l.audience)
		}
	}
	return nil
}

// audiencesOf returns the audiences of the broker's own token, which are the API server's.
func audiencesOf(token string) []string {
	var claims jwt.RegisteredClaims
	_, _, _ = jwt.NewParser().ParseUnverified(token, &claims) // A kubeconfig may have no JWT.
	return claims.Audience
}
