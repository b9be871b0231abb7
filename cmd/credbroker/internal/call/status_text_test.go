package call

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/credstatus"
	"github.com/credbroker/credbroker/internal/testenv"
)

func TestStatusFitsATerminalAndKeepsATenantsTextAsText(t *testing.T) {
	const hostile = "\x1b[2J\nOK"
	s := listing{now: time.Now(), replicas: []replicaResult{{Address: "10.0.0.1:8443"}, {Address: "10.0.0.2:8443", Error: "cannot reach it\n  refused"}}}
	for i := range 2000 {
		use := &brokerv1.CredentialUse{Namespace: fmt.Sprint("team-", i), State: credstatus.OK, Callers: []*brokerv1.CredentialCaller{{Name: hostile}}}
		if i%2 == 1 {
			use.State = credstatus.Refused
			use.LastError = &brokerv1.CredentialError{Message: hostile + strings.Repeat(" a long message", 20), Time: timestamppb.New(s.now)}
		}
		c := &brokerv1.CredentialStatus{Source: "Secret/" + use.GetNamespace() + "/aso-credential", Uses: []*brokerv1.CredentialUse{use}}
		credstatus.Summarize(c, s.now)
		s.credentials = append(s.credentials, c)
	}

	text := s.String()
	testenv.WantMentions(t, text, "1 of 2 answered", "NO ANSWER from 10.0.0.2:8443", "2000 in all, 1000 refused, 1000 ok",
		"\n\nREFUSED Secret/team-1/aso-credential\n", `\x1b[2J\nOK a long message`, "And 960 more", "And 970 more")
	lines := strings.Split(text, "\n")
	for _, line := range lines {
		if len(line) > output.Width || strings.Contains(line, "\x1b") || strings.HasPrefix(line, "OK") {
			t.Errorf("a line is %q", line)
		}
	}
	if len(lines) > 160 {
		t.Errorf("there are %d lines", len(lines))
	}
}
