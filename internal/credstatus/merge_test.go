package credstatus_test

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/credstatus"
)

var now = time.Now()

func minutesAgo(n int) *timestamppb.Timestamp {
	return timestamppb.New(now.Add(-time.Duration(n) * time.Minute))
}

func replica(uses ...*brokerv1.CredentialUse) []*brokerv1.CredentialStatus {
	c := &brokerv1.CredentialStatus{Source: "AWSClusterRoleIdentity/r", Uses: uses}
	credstatus.Summarize(c, now)
	return []*brokerv1.CredentialStatus{c}
}

func served(namespace string, fetchedMinutesAgo int) *brokerv1.CredentialUse {
	return &brokerv1.CredentialUse{Namespace: namespace, State: credstatus.OK, LastSuccessAt: minutesAgo(0), FetchedAt: minutesAgo(fetchedMinutesAgo)}
}

func TestAnErrorStandsUntilTheCloudHasIssuedATokenForThatNamespace(t *testing.T) {
	refused := replica(&brokerv1.CredentialUse{Namespace: "a", State: credstatus.Refused, LastError: &brokerv1.CredentialError{Time: minutesAgo(5)}})
	for name, c := range map[string]struct {
		other []*brokerv1.CredentialStatus
		want  brokerv1.CredentialState
	}{
		"was never asked":               {replica(), credstatus.Refused},
		"serves an older token":         {replica(served("a", 10)), credstatus.Refused},
		"got one for another namespace": {replica(served("b", 1)), credstatus.Refused},
		"got a token afterwards":        {replica(served("a", 1)), credstatus.OK},
	} {
		for _, replicas := range [][][]*brokerv1.CredentialStatus{{refused, c.other}, {c.other, refused}} {
			merged := credstatus.Merge(replicas, now)
			if len(merged) != 1 || merged[0].GetState() != c.want || merged[0].GetProblem() != (c.want != credstatus.OK) || merged[0].GetLastError() == nil {
				t.Errorf("the other replica %s: got %v, want %v", name, merged, c.want)
			}
		}
	}
}

func TestMergedCallersAppearOnceWithTheirLatestRequest(t *testing.T) {
	first, second := served("a", 1), served("a", 1)
	first.Callers = []*brokerv1.CredentialCaller{{Name: "both", LastRequestAt: minutesAgo(9)}, {Name: "one", LastRequestAt: minutesAgo(5)}}
	second.Callers = []*brokerv1.CredentialCaller{{Name: "both", LastRequestAt: minutesAgo(2)}}
	uses := credstatus.Merge([][]*brokerv1.CredentialStatus{replica(first), replica(second)}, now)[0].GetUses()
	if callers := uses[0].GetCallers(); len(uses) != 1 || len(callers) != 2 || callers[0] != second.Callers[0] {
		t.Errorf("the uses are %v", uses)
	}
}

func TestATemporaryRefusalMakesNoCredentialInvalid(t *testing.T) {
	for _, reason := range []brokerv1.Reason{brokerv1.ReasonRateLimited, brokerv1.ReasonNotSynced, brokerv1.ReasonCloudUnavailable} {
		if state := credstatus.StateOf(reason); state != credstatus.Failing {
			t.Errorf("%s gives %v", reason, state)
		}
	}
}
