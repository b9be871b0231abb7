package serve

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
)

// openAuditLog returns the sink that --audit-log names. SIGHUP reopens a file.
func openAuditLog(path string, stdout io.Writer, log *slog.Logger) (io.Writer, error) {
	if path == "-" {
		return stdout, nil
	}
	file, err := openAuditFile(path, log)
	if err != nil {
		return nil, fmt.Errorf("--audit-log: %w", err)
	}
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	go func() { // Like the file, it lasts as long as the process.
		for range hangups {
			if err := file.Reopen(); err != nil {
				log.Error("cannot reopen the audit file", "error", err)
				continue
			}
			log.Info("audit file reopened", "file", path)
		}
	}()
	return file, nil
}
