// Package enroll is the enroll command, which keeps a client certificate in files.
package enroll

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/status"

	"github.com/credbroker/credbroker/cmd/credbroker/internal/cliflags"
	"github.com/credbroker/credbroker/internal/enroll"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/internal/text"
)

type enrollFlags struct {
	client      cliflags.Client
	log         cliflags.Log
	dir         string
	once, check bool
	timeout     time.Duration
}

// NewCommand returns the enroll command.
func NewCommand() *cobra.Command {
	var f enrollFlags
	cmd := &cobra.Command{
		Use:   "enroll",
		Short: "Keep a client certificate in a folder, for a program in any language",
		Long: `Exchange the pod's ServiceAccount token for a client certificate, write it to
tls.crt and tls.key in a folder, and keep renewing it. Run it as a sidecar.

The key is made once. A renewal replaces only tls.crt, atomically, so the two files
always match. The program must read tls.crt again when it changes.`,
		Example: `  credbroker enroll --dir /run/credbroker --broker credbroker.credbroker-system.svc:8443 \
    --ca ca.crt --enroll-token-file /var/run/secrets/credbroker/token

  # The sidecar's startup probe.
  credbroker enroll --dir /run/credbroker --check`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return f.run(cmd.Context(), f.log.Logger(cmd.ErrOrStderr()))
		},
	}
	flags := cmd.Flags()
	f.client.BindEnrollment(flags)
	f.log.Bind(flags)
	flags.StringVar(&f.dir, "dir", "", "the `folder` for tls.crt and tls.key")
	flags.BoolVar(&f.once, "once", false, "get one certificate, and exit")
	flags.DurationVar(&f.timeout, "timeout", 15*time.Second, "with --once, how long to wait for the broker")
	flags.BoolVar(&f.check, "check", false, "call nothing, and exit with 1 unless the folder has a valid certificate")
	return cmd
}

func (f *enrollFlags) run(ctx context.Context, log *slog.Logger) error {
	dir := enroll.Dir(f.dir)
	switch {
	case dir == "":
		return errors.New("--dir is required")
	case f.check:
		return dir.Check()
	case f.timeout <= 0:
		return errors.New("--timeout must be positive")
	}
	config, err := f.client.EnrollConfig(log)
	if err != nil {
		return err
	}
	key, err := dir.Key()
	if err != nil {
		return err
	}
	enroller, err := enroll.New(config, key)
	if err != nil {
		return err
	}
	if !f.once {
		enroller.Run(ctx, dir.Install)
		return nil
	}

	ctx, cancel := context.WithTimeout(ctx, f.timeout)
	defer cancel()
	certificate, err := enroller.Once(ctx)
	if err != nil {
		message := status.Convert(err).Message()
		if reason, _ := retry.Details(err); reason != "" {
			message = string(reason) + ": " + message
		}
		return fmt.Errorf("enrolling at %s: %s", enroller.Address(), text.Printable(message))
	}
	return dir.Install(certificate)
}
