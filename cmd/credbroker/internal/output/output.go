// Package output prints tables, JSON and shell commands in which text from a tenant or a
// cloud cannot act on the terminal.
package output

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/internal/text"
)

const (
	formatText = "text"
	formatJSON = "json"
)

// Flag is -o: text, json, and whatever else a command offers.
type Flag struct {
	Format  string
	choices []string
}

// Bind adds the flag to a command. more names the formats that it offers besides text and json.
func (f *Flag) Bind(flags *pflag.FlagSet, more ...string) {
	f.Format, f.choices = formatText, append([]string{formatText, formatJSON}, more...)
	flags.VarP(f, "output", "o", "one of "+strings.Join(f.choices, ", "))
}

// String implements pflag.Value.
func (f *Flag) String() string { return f.Format }

// Type implements pflag.Value.
func (*Flag) Type() string { return "format" }

// Set implements pflag.Value.
func (f *Flag) Set(format string) error {
	if !slices.Contains(f.choices, format) {
		return fmt.Errorf("want one of %s", strings.Join(f.choices, ", "))
	}
	f.Format = format
	return nil
}

// Print writes value as JSON if that was asked for, and text otherwise.
func (f *Flag) Print(w io.Writer, value any, text string) error {
	if f.Format == formatJSON {
		return PrintJSON(w, value)
	}
	_, err := io.WriteString(w, text)
	return err
}

// Message lets a proto message be part of a value for PrintJSON.
type Message struct{ proto.Message }

// MarshalJSON uses the proto field names. protojson varies its spacing on purpose, and
// package json undoes that.
func (m Message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true}.Marshal(m.Message)
}

// PrintJSON writes a proto message, with its proto field names, or any other
// value. Characters that a terminal would act on are escaped.
func PrintJSON(w io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		value = Message{message}
	}
	var plain, escaped bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range plain.String() {
		if r == '\n' || unicode.IsPrint(r) {
			escaped.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&escaped, `\u%04x`, unit)
		}
	}
	_, err := escaped.WriteTo(w)
	return err
}

// Width is where Wrap breaks lines.
const Width = 100

// Wrap returns a message as printable lines at a level of indentation. It breaks them at
// spaces, so a single word, such as an ARN, is never split.
func Wrap(level int, message string) string {
	var lines strings.Builder
	indent := strings.Repeat("  ", level)
	current := indent
	for i, word := range strings.Split(text.Printable(message), " ") {
		switch {
		case i == 0:
			current += word
		case len(current)+1+len(word) > Width:
			lines.WriteString(current + "\n")
			current = indent + "    " + word
		default:
			current += " " + word
		}
	}
	return lines.String() + current + "\n"
}

// Table is rows of text from anywhere, shown printable and in columns.
type Table [][]string

// Add adds a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// Field adds a label and its value, unless that is empty.
func (t *Table) Field(label, value string) {
	if value != "" {
		t.Add(label+":", value)
	}
}

// String returns the rows with their columns aligned.
func (t *Table) String() string {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range *t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = text.Printable(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // A strings.Builder cannot fail.
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// Words turns an enum value such as LEVEL_RESOURCE_GROUP into "resource group".
func Words(enum fmt.Stringer) string {
	_, name, ok := strings.Cut(enum.String(), "_")
	if !ok {
		return enum.String() // A value from a newer broker is only a number.
	}
	if name == "UNSPECIFIED" {
		return ""
	}
	return strings.ToLower(strings.ReplaceAll(name, "_", " "))
}

// ErrReported ends a command with exit code 1 when its output already says why.
var ErrReported = errors.New("already reported")
