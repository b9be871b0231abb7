package call

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

func TestTextFromTheBrokerCannotActOnATerminal(t *testing.T) {
	const hostile = "a\x1b[2J\r\u009b\u202e\U000e0001\x7f\t\nALLOWED"
	refused := &brokerv1.ExplainResponse{
		Steps:      []*brokerv1.Step{{Check: hostile, Object: hostile, Detail: hostile + "!"}},
		Result:     &brokerv1.ExplainResponse_Refusal{Refusal: &brokerv1.Refusal{Reason: hostile, Message: hostile}},
		Federation: &brokerv1.Federation{Issuer: hostile, Subject: hostile, Audiences: []string{hostile}},
	}
	var encoded strings.Builder
	if err := output.PrintJSON(&encoded, refused); err != nil {
		t.Fatal(err)
	}
	for _, out := range []string{
		encoded.String(),
		explanationText(refused),
		configText(&brokerv1.GetClientConfigResponse{Identity: &brokerv1.Identity{Source: hostile}}),
		new(callFlags).describe(&client.Error{Reason: hostile, Message: hostile}).Error(),
		new(callFlags).describe(&client.Error{Message: hostile}).Error(),
	} {
		if strings.ContainsAny(out, "\x1b\r\u009b\u202e\U000e0001\x7f\t") || strings.Contains(out, "\nALLOWED") || !strings.Contains(out, "ALLOWED") {
			t.Errorf("got %q", out)
		}
	}
	var decoded brokerv1.ExplainResponse
	if err := protojson.Unmarshal([]byte(encoded.String()), &decoded); err != nil || !proto.Equal(&decoded, refused) {
		t.Errorf("the JSON reads back as %v, %v", &decoded, err)
	}
}

func TestAnExplanationLeadsWithItsVerdict(t *testing.T) {
	got := explanationText(&brokerv1.ExplainResponse{
		Steps: []*brokerv1.Step{
			{Check: "grant", Object: "CallerGrant/platform", Outcome: brokerv1.Outcome_OUTCOME_PASSED, Detail: "covers team-a"},
			{Check: "resource", Outcome: brokerv1.Outcome_OUTCOME_SKIPPED},
		},
		Result: &brokerv1.ExplainResponse_Identity{Identity: &brokerv1.Identity{
			Source: "Secret/team-a/group", Level: brokerv1.Level_LEVEL_RESOURCE_GROUP, Method: 99,
		}},
	})
	want := `ALLOWED
Source:  Secret/team-a/group
Level:   resource group
Method:  99

  ok    grant     CallerGrant/platform  covers team-a
  skip  resource
`
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
