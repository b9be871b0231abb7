// Package logging is the JSON log of the commands that keep running.
//
// Logging never blocks. A line is dropped, and counted, if too many like it came just
// before, or if the output has fallen too far behind.
package logging

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// closeTimeout is how long a process that is ending waits for an output that nobody reads.
	closeTimeout = 2 * time.Second
	// maxQueued is some thousands of lines.
	maxQueued = 1 << 20
)

// Log writes lines to one output, on a goroutine of its own.
type Log struct {
	out     io.Writer
	json    slog.Handler // queues lines, with no rate limit
	limits  limits
	dropped atomic.Uint64

	mu     sync.Mutex // guards queued
	queued []byte

	wake, stop, stopped chan struct{}
}

// New returns a Log that writes the lines of at least level to out, until Close.
func New(out io.Writer, level slog.Level) *Log {
	l := &Log{out: out, wake: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
	l.json = slog.NewJSONHandler(l, &slog.HandlerOptions{Level: level})
	go l.run()
	return l
}

// Write queues one line, or drops it. It never blocks or fails.
func (l *Log) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queued)+len(line) > maxQueued {
		l.dropped.Add(1)
		return len(line), nil
	}
	l.queued = append(l.queued, line...)
	select {
	case l.wake <- struct{}{}:
	default:
	}
	return len(line), nil
}

// flush blocks for as long as the output does.
func (l *Log) flush() {
	l.mu.Lock()
	lines := l.queued
	l.queued = nil
	l.mu.Unlock()
	// One write for each line, so that a pipe which stdout shares gets whole lines.
	for line := range bytes.Lines(lines) {
		if _, err := l.out.Write(line); err != nil {
			l.dropped.Add(1)
		}
	}
}

// Logger returns a logger that writes to l.
func (l *Log) Logger() *slog.Logger { return slog.New(&handler{Handler: l.json, log: l}) }

// Dropped returns how many lines have been dropped.
func (l *Log) Dropped() uint64 { return l.dropped.Load() }

// Close writes the lines that are waiting, and gives up after closeTimeout.
func (l *Log) Close() {
	close(l.stop)
	awaitOutput(l.stopped)
}

// PrintLast is fmt.Fprintln for a process that is ending. It gives up after closeTimeout.
func PrintLast(out io.Writer, values ...any) {
	printed := make(chan struct{})
	go func() {
		defer close(printed)
		_, _ = fmt.Fprintln(out, values...) // There is nowhere left to report an error.
	}()
	awaitOutput(printed)
}

func awaitOutput(done <-chan struct{}) {
	select {
	case <-done:
	case <-time.After(closeTimeout):
	}
}

func (l *Log) run() {
	defer close(l.stopped)
	var reported uint64
	reportDropped := func() {
		l.flush() // which makes room for the report
		if dropped := l.Dropped(); dropped > reported {
			slog.New(l.json).Warn("log lines dropped", "lines", dropped-reported)
			reported = dropped
			l.flush()
		}
	}
	for tick := time.Tick(window); ; {
		select {
		case <-l.wake:
			l.flush()
		case <-tick:
			reportDropped()
		case <-l.stop:
			reportDropped()
			return
		}
	}
}

// handler applies the rate limits.
type handler struct {
	slog.Handler
	log       *Log
	namespace string // from WithAttrs
}

// Handle limits no debug line, since only an operator can turn those on.
func (h *handler) Handle(ctx context.Context, r slog.Record) error {
	namespace := h.namespaceWith(r.Attrs)
	if r.Level >= slog.LevelInfo && !h.log.limits.allow(lineKind{r.Level, r.Message, namespace}) {
		h.log.dropped.Add(1)
		return nil
	}
	return h.Handler.Handle(ctx, r)
}

// WithAttrs implements slog.Handler.
func (h *handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return &handler{Handler: h.Handler.WithAttrs(attrs), log: h.log, namespace: h.namespaceWith(slices.Values(attrs))}
}

// WithGroup implements slog.Handler.
func (h *handler) WithGroup(name string) slog.Handler {
	return &handler{Handler: h.Handler.WithGroup(name), log: h.log, namespace: h.namespace}
}

func (h *handler) namespaceWith(attrs iter.Seq[slog.Attr]) string {
	for attr := range attrs {
		if attr.Key == "namespace" {
			return attr.Value.String()
		}
	}
	return h.namespace
}
