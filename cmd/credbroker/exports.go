package main

import (
	"fmt"
	"io"
	"strings"
)

type variable struct{ name, value string }

// printExports writes commands for a POSIX shell, all or nothing. An empty
// variable is unset, so that an old session token cannot join new keys.
func printExports(w io.Writer, variables []variable) error {
	var script strings.Builder
	for _, v := range variables {
		switch {
		case v.value == "":
			fmt.Fprintf(&script, "unset %s\n", v.name)
		case strings.Contains(v.value, "\x00"):
			return fmt.Errorf("%s holds a NUL byte, which no shell variable can", v.name)
		default:
			fmt.Fprintf(&script, "export %s=%s\n", v.name, shellLiteral(v.value))
		}
	}
	_, err := io.WriteString(w, script.String())
	return err
}

// shellLiteral quotes value as one word. Bytes that a terminal might act on are
// spelled in octal, except a newline, which a command substitution would drop.
func shellLiteral(value string) string {
	var b strings.Builder
	for _, c := range []byte(value) {
		switch {
		case c == '\'':
			b.WriteString(`'\''`)
		case c == '\n' || (c >= ' ' && c <= '~'):
			b.WriteByte(c)
		default:
			fmt.Fprintf(&b, `'"$(printf '\%03o')"'`, c)
		}
	}
	return "'" + b.String() + "'"
}
