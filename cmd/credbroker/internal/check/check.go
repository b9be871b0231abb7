// Package check is the check command, which validates manifests or a cluster with no server.
package check

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/text"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/folder"
	"github.com/credbroker/credbroker/resolver/report"
)

type options struct {
	policy  cliflags.Policy
	kube    cliflags.Kube
	output  output.Flag
	timeout time.Duration

	defaultNamespace string
	exclude          []string
	old              []string
	strict           bool
	allowGains       bool
	namespace        string
}

// NewCommand returns the check command.
func NewCommand() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "check {PATH... | - | --kubeconfig FILE}",
		Short: "Check manifests or a cluster, with no server",
		Long: `Say what is invalid, who can get what in each namespace, and which subjects the
clouds must trust. It makes the checks that serve would, so give the flags below the
values that the broker has. It calls no cloud and writes nothing. The path - is
standard input. The exit code is 1 if it finds errors.`,
		Example: `  # In CI, before manifests are applied.
  kubectl kustomize overlays/prod | credbroker check --strict -

  # Who gains and who loses what by a change.
  credbroker check manifests/ --diff ../main/manifests/

  # Before moving a Cluster API cluster onto the broker.
  credbroker check --kubeconfig ~/.kube/config --aws-identities capa`,
		RunE: o.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	o.output.Bind(flags)
	flags.BoolVar(&o.strict, "strict", false, "also exit with 1 for a warning, an empty input, or a gain under --diff")
	flags.StringArrayVar(&o.old, "diff", nil, "print what is gained and lost, and the new findings, compared with the manifests at this `path`")
	flags.BoolVar(&o.allowGains, "allow-gains", false, "with --strict and --diff, pass in spite of gains, once a person has approved them")
	flags.StringVarP(&o.namespace, "namespace", "n", "", "show this `namespace` alone, in full")
	cliflags.IgnoreEnvironment(flags, "namespace") // This flag's variable is meant for the commands that call a broker.
	flags.StringVar(&o.defaultNamespace, "default-namespace", "", "the `namespace` of manifests that name none")
	flags.StringArrayVar(&o.exclude, "exclude", nil, "skip the files and folders that match this `glob`")
	o.kube.BindReader(flags)
	cmd.Flag("kubeconfig").Usage = "check the cluster of this kubeconfig `file`"
	flags.DurationVar(&o.timeout, "timeout", 2*time.Minute, "how long to wait for a cluster")
	o.policy.Bind(flags)
	return cmd
}

func (o *options) run(cmd *cobra.Command, paths []string) error {
	if err := o.validate(paths); err != nil {
		return err
	}
	r, err := o.check(cmd.Context(), cmd.InOrStdin(), paths)
	if err != nil {
		return err
	}
	// The exit code is that of the whole input, whichever namespace is shown.
	failed := len(onlyNew(r.Errors)) > 0 || o.strict && (len(onlyNew(r.Warnings)) > 0 || !o.allowGains && r.diff != nil && len(r.diff.Gains) > 0)
	summary := r.summary()
	if o.namespace != "" && !r.narrowTo(o.namespace) && len(r.Errors) == 0 {
		return fmt.Errorf("--namespace: %q is not in the input", o.namespace)
	}
	if err := o.output.Print(cmd.OutOrStdout(), r.document(), r.text(o.namespace)+summary); err != nil || !failed {
		return err
	}
	return output.ErrReported
}

func (o *options) validate(paths []string) error {
	isCluster := o.kube.Kubeconfig != ""
	readsManifests := len(paths)+len(o.old) > 0
	switch {
	case isCluster == (len(paths) > 0):
		return errors.New("give either the files and folders to check, or --kubeconfig")
	case !isCluster && len(o.kube.Namespaces) > 0:
		return errors.New("--watch-namespaces goes with --kubeconfig: manifests are read whole")
	case !readsManifests && o.policy.ServiceAccountTokens != "":
		return errors.New("--service-account-tokens goes with manifests: a cluster issues its own tokens")
	case !readsManifests && o.defaultNamespace != "":
		return errors.New("--default-namespace goes with manifests")
	case !readsManifests && len(o.exclude) > 0:
		return errors.New("--exclude goes with manifests")
	case slices.Contains(paths, "-") && slices.Contains(o.old, "-"):
		return errors.New("standard input can be only one side of --diff")
	case o.allowGains && len(o.old) == 0:
		return errors.New("--allow-gains goes with --diff")
	case slices.Contains(o.old, ""):
		return errors.New("--diff needs a path")
	}
	return nil
}

// check reads both sides before it reports on either.
func (o *options) check(ctx context.Context, stdin io.Reader, paths []string) (*result, error) {
	config, kinds, err := o.policy.Parse()
	if err != nil {
		return nil, err
	}
	kinds.KeepManifests = true
	var old, current *report.Report
	if len(o.old) > 0 {
		if old, err = o.checkManifests(ctx, o.old, stdin, config, kinds); err != nil {
			return nil, fmt.Errorf("--diff: %s", text.Printable(err.Error()))
		}
	}
	if len(paths) == 0 {
		current, err = o.checkCluster(ctx, config, kinds)
	} else {
		current, err = o.checkManifests(ctx, paths, stdin, config, kinds)
	}
	// Report nothing else: without these files, any other finding could be wrong.
	if faults := folder.FileErrors(err); len(faults) > 0 {
		unusable := mapSlice(faults, func(fault *folder.FileError) report.Finding { return findingOf(report.CodeUnusableFile, *fault) })
		return &result{Report: &report.Report{Errors: unusable}}, nil
	}
	r := &result{Report: current}
	if err == nil && old != nil {
		r.diff, err = report.Compare(ctx, old, current)
	}
	return r, err
}

func (o *options) checkManifests(ctx context.Context, paths []string, stdin io.Reader, config resolver.Config, kinds resolver.Kinds) (*report.Report, error) {
	manifests, err := folder.Open(paths, folder.Options{
		Kinds: kinds, ServiceAccountTokens: o.policy.ServiceAccountTokens,
		Stdin: stdin, DefaultNamespace: o.defaultNamespace, Exclude: o.exclude,
	})
	if err != nil {
		return nil, err
	}
	// Before a repository's first manifest, the old version is empty.
	if !manifests.HasDocument() && !slices.Equal(paths, o.old) {
		return nil, &folder.FileError{File: strings.Join(paths, ", "), Message: "has no document: check the paths, and the program that writes them"}
	}
	rp, err := newReport(ctx, manifests, config)
	if err != nil {
		return nil, err
	}
	for _, skipped := range manifests.Skipped() {
		rp.Warnings = append(rp.Warnings, findingOf(report.CodeSkipped, skipped))
	}
	return rp, nil
}

func findingOf(code string, fault folder.FileError) report.Finding {
	return report.Finding{Code: code, File: fault.File, Line: fault.Line, Message: fault.Message}
}

func (o *options) checkCluster(ctx context.Context, config resolver.Config, kinds resolver.Kinds) (*report.Report, error) {
	cluster, err := o.kube.OpenReader(kinds, resolver.DefaultMaxStaleness, slog.New(slog.DiscardHandler), o.policy.SecretNamespaces()...)
	if err != nil {
		return nil, err
	}
	var reading sync.WaitGroup
	defer reading.Wait()
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	reading.Go(func() { _ = cluster.Run(ctx) }) // WaitForSync reports its failures.
	if err := cluster.WaitForSync(ctx); err != nil {
		return nil, err
	}
	return newReport(ctx, cluster, config)
}

func newReport(ctx context.Context, reader resolver.Reader, config resolver.Config) (*report.Report, error) {
	r, err := resolver.New(reader, config)
	if err != nil {
		return nil, err
	}
	return report.New(ctx, r)
}
