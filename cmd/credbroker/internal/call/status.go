package call

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/statusclient"
)

type statusFlags struct {
	replicaFlags
	problems, probe, all bool

	// targetFlags has the flags of target and options. Only --namespace goes without --probe.
	targetFlags *pflag.FlagSet
	target      cliflags.Target
	options     cliflags.TokenOptions
}

// NewStatusCommand returns the status command.
func NewStatusCommand() *cobra.Command {
	f := statusFlags{targetFlags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show which credentials are failing, expiring and in use",
		Long: `Ask every replica what it knows of the credentials, and merge the answers. This
needs a grant with allowStatus, and prints no secret.

It exits with 1 if a replica does not answer, if --problems or --probe --all finds
a problem, or if --probe fails on any replica.`,
		Example: `  # With CREDBROKER_BROKER, CREDBROKER_CA, CREDBROKER_CERT and CREDBROKER_KEY set:
  credbroker status --problems
  credbroker status --namespace team-a

  # Does it work now? Each replica gets the token, and none prints it.
  credbroker status --probe --namespace team-a --azure

  # Try every credential, idle ones too, and show the problems.
  credbroker status --probe --all`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			switch {
			case f.all && !f.probe:
				return errors.New("--all needs --probe")
			case f.probe && !f.all:
				return f.runProbe(cmd.Context(), cmd.OutOrStdout())
			default:
				return f.runList(cmd.Context(), cmd.OutOrStdout(), cmd.ErrOrStderr())
			}
		},
	}
	flags := cmd.Flags()
	f.bind(flags)
	flags.BoolVar(&f.problems, "problems", false, "show only what is failing, refused or invalid, or expires in under 30 days")
	flags.BoolVar(&f.probe, "probe", false, "make each replica get a token for the target that --namespace and --azure or --aws describe")
	flags.BoolVar(&f.all, "all", false, "with --probe, try every credential that the caller may probe, and then show the problems")
	f.target.Bind(f.targetFlags)
	f.options.Bind(f.targetFlags)
	f.targetFlags.Lookup("namespace").Usage = "show only this `namespace`; with --probe, the target's"
	flags.AddFlagSet(f.targetFlags)
	return cmd
}

// statusReport is the merged answer. Its JSON is part of the command's contract.
type statusReport struct {
	Replicas    []replicaResult  `json:"replicas"`
	Credentials []output.Message `json:"credentials"`
}

type replicaResult struct {
	Address string `json:"address"`
	Name    string `json:"name,omitempty"`
	Error   string `json:"error,omitempty"`
}

// listing is the merged answer of the replicas. At least one of them answered.
type listing struct {
	replicas    []replicaResult
	credentials []*brokerv1.CredentialStatus
}

func (f *statusFlags) list(ctx context.Context, namespace string) (listing, error) {
	answers, err := askAll(ctx, &f.replicaFlags, func(ctx context.Context, broker *client.Client) (*brokerv1.ListCredentialsResponse, error) {
		return statusclient.List(ctx, broker, namespace)
	})
	if err := errors.Join(err, failureOfAll(answers)); err != nil {
		return listing{}, err
	}
	replicas, lists := splitAnswers(answers)
	return listing{replicas, credstatus.Merge(lists, time.Now())}, nil
}

func (f *statusFlags) runList(ctx context.Context, stdout, stderr io.Writer) error {
	namespace, err := f.namespaceOnly()
	if err != nil {
		return err
	}
	found, err := f.list(ctx, namespace)
	if err == nil && f.all {
		found, err = f.probeAll(ctx, stderr, namespace, found)
	}
	if err != nil {
		return err
	}
	replicas, all, onlyProblems := found.replicas, found.credentials, f.problems || f.all
	report := statusReport{Replicas: replicas, Credentials: []output.Message{}}
	for _, c := range all {
		if c.GetProblem() || !onlyProblems {
			report.Credentials = append(report.Credentials, output.Message{Message: c})
		}
	}
	text := statusText{replicas: replicas, credentials: all, onlyProblems: onlyProblems, oneNamespace: namespace != "", now: time.Now()}
	if err := f.output.Print(stdout, report, text.String()); err != nil {
		return err
	}
	if slices.ContainsFunc(replicas, func(r replicaResult) bool { return r.Error != "" }) || onlyProblems && len(report.Credentials) > 0 {
		return output.ErrReported
	}
	return nil
}

// namespaceOnly returns --namespace, and refuses the other flags of a target.
func (f *statusFlags) namespaceOnly() (namespace string, err error) {
	f.targetFlags.VisitAll(func(flag *pflag.Flag) {
		if flag.Name == "namespace" {
			namespace = flag.Value.String()
		} else if flag.Changed {
			err = fmt.Errorf("--%s needs --probe, without --all", flag.Name)
		}
	})
	return namespace, err
}

// splitAnswers counts a replica that has two addresses once.
func splitAnswers(answers []answer[*brokerv1.ListCredentialsResponse]) (replicas []replicaResult, lists [][]*brokerv1.CredentialStatus) {
	for _, a := range answers {
		name := a.reply.GetReplica()
		if a.err != nil {
			replicas = append(replicas, replicaResult{Address: a.address, Error: a.err.Error()})
		} else if !slices.ContainsFunc(replicas, func(r replicaResult) bool { return r.Name == name }) {
			replicas, lists = append(replicas, replicaResult{Address: a.address, Name: name}), append(lists, a.reply.GetCredentials())
		}
	}
	return replicas, lists
}
