package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

const (
	formatText = "text"
	formatJSON = "json"
)

// outputFlag is -o: text, json, and whatever else a command offers.
type outputFlag struct {
	format  string
	choices []string
}

func (f *outputFlag) bind(flags *pflag.FlagSet, more ...string) {
	f.format, f.choices = formatText, append([]string{formatText, formatJSON}, more...)
	flags.VarP(f, "output", "o", "one of "+strings.Join(f.choices, ", "))
}

func (f *outputFlag) String() string { return f.format }
func (*outputFlag) Type() string     { return "format" }

func (f *outputFlag) Set(format string) error {
	if !slices.Contains(f.choices, format) {
		return fmt.Errorf("want one of %s", strings.Join(f.choices, ", "))
	}
	f.format = format
	return nil
}

// print writes value as JSON if that was asked for, and text otherwise.
func (f *outputFlag) print(w io.Writer, value any, text string) error {
	if f.format == formatJSON {
		return printJSON(w, value)
	}
	_, err := io.WriteString(w, text)
	return err
}

// printJSON writes a proto message, with its proto field names, or any other
// value. Characters that a terminal would act on are escaped.
func printJSON(w io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		encoded, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(message)
		if err != nil {
			return err
		}
		value = json.RawMessage(encoded) // protojson varies its spacing on purpose.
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

// printable spells out whatever a terminal would act on, line breaks included.
func printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return b.String()
}

// table is rows of text from anywhere, shown printable and in columns.
type table [][]string

func (t *table) add(cells ...string) { *t = append(*t, cells) }

// field adds a label and its value, unless that is empty.
func (t *table) field(label, value string) {
	if value != "" {
		t.add(label+":", value)
	}
}

func (t *table) String() string {
	var aligned, trimmed strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range *t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = printable(cell)
		}
		fmt.Fprintln(columns, strings.Join(cells, "\t"))
	}
	_ = columns.Flush() // A strings.Builder cannot fail.
	for line := range strings.Lines(aligned.String()) {
		trimmed.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return trimmed.String()
}

// words turns an enum value such as LEVEL_RESOURCE_GROUP into "resource group".
func words(enum fmt.Stringer) string {
	_, name, ok := strings.Cut(enum.String(), "_")
	if !ok {
		return enum.String() // A value from a newer broker is only a number.
	}
	if name == "UNSPECIFIED" {
		return ""
	}
	return strings.ToLower(strings.ReplaceAll(name, "_", " "))
}
