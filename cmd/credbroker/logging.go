package main

import (
	"io"
	"log/slog"

	"github.com/spf13/pflag"
)

// logFlags configure the JSON log of a command that keeps running.
type logFlags struct{ level slog.Level }

func (f *logFlags) bind(flags *pflag.FlagSet) { f.bindAt(flags, slog.LevelInfo) }

func (f *logFlags) bindAt(flags *pflag.FlagSet, usual slog.Level) {
	flags.TextVar(&f.level, "log-level", usual, "least `level` to log: debug, info, warn or error")
}

func (f *logFlags) logger(w io.Writer) *slog.Logger {
	return slog.New(slog.NewJSONHandler(w, &slog.HandlerOptions{Level: f.level}))
}
