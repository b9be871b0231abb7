package call

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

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

// statusReport is the JSON of the command, which is part of its contract. A probe has no credentials.
type statusReport struct {
	Replicas    []replicaResult  `json:"replicas"`
	Credentials []output.Message `json:"credentials,omitzero"`
}

// list returns the merged answer of the replicas. It fails if none of them answered.
func (f *statusFlags) list(ctx context.Context, namespace string) (listing, error) {
	replicas, err := f.askAll(ctx, func(ctx context.Context, broker *client.Client, r *replicaResult) (err error) {
		r.Name, r.credentials, err = statusclient.List(ctx, broker, namespace)
		return err
	})
	if err != nil {
		return listing{}, err
	}
	found := listing{onlyProblems: f.problems || f.all, oneNamespace: namespace != "", now: time.Now()}
	var lists [][]*brokerv1.CredentialStatus
	failures, names := sets.New[string](), sets.New[string]()
	for _, r := range replicas {
		switch {
		case r.failed():
			failures.Insert(r.Error)
		case names.Has(r.Name): // A replica that has two addresses counts once.
			continue
		default:
			names.Insert(r.Name)
		}
		found.replicas, lists = append(found.replicas, r), append(lists, r.credentials)
	}
	if len(names) == 0 {
		return listing{}, errors.New(strings.Join(sets.List(failures), "\n"))
	}
	found.credentials = credstatus.Merge(lists, found.now)
	return found, nil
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
	shown := []output.Message{}
	for _, c := range found.credentials {
		if c.GetProblem() || !found.onlyProblems {
			shown = append(shown, output.Message{Message: c})
		}
	}
	if err := f.output.Print(stdout, statusReport{found.replicas, shown}, found.String()); err != nil {
		return err
	}
	if slices.ContainsFunc(found.replicas, replicaResult.failed) || found.onlyProblems && len(shown) > 0 {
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
