package folder

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"regexp"
	"strconv"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// asUTF8 undoes what Windows tools do to text: byte order marks and UTF-16.
func asUTF8(data []byte) ([]byte, *FileError) {
	text, _, err := transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), data)
	if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, &FileError{Message: "is neither UTF-8 nor UTF-16 with a byte order mark: save it as UTF-8"}
	}
	// Files that were joined together bring their marks along.
	return bytes.ReplaceAll(text, []byte("\n\ufeff"), []byte("\n")), nil
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"`)

// asYAML rewrites the JSON that the YAML parser rejects, line for line: one value
// after another, as jq prints them, and the escapes \/ and surrogate pairs. Any
// other text is left alone.
func asYAML(text []byte) []byte {
	var out []byte
	for decoder, end := json.NewDecoder(bytes.NewReader(text)), 0; ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return out
		} else if err != nil {
			return text
		}
		start := int(decoder.InputOffset()) - len(value)
		breaks := max(bytes.Count(text[end:start], []byte("\n")), min(end, 1))
		out = append(append(out, bytes.Repeat([]byte("\n"), breaks)...), "--- "...)
		out = append(out, jsonString.ReplaceAllFunc(value, func(literal []byte) []byte {
			var s string
			_ = json.Unmarshal(literal, &s) // The decoder has accepted it.
			return strconv.AppendQuote(nil, s)
		})...)
		end = start + len(value)
	}
}
