package call

import (
	"encoding/json"
	"fmt"
	"io"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
	"github.com/credbroker/credbroker/internal/text"
)

const formatTrust = "trust"

// printTrust writes only JSON documents to stdout, and what each is for to stderr.
func printTrust(stdout, stderr io.Writer, reply *brokerv1.ExplainResponse) error {
	if reply.GetIdentity() == nil {
		_, err := io.WriteString(stderr, explanationText(reply))
		return err
	}
	if len(reply.GetTrust()) == 0 {
		return fmt.Errorf("%s is neither a role nor federated, so there is nothing for the cloud to trust", text.Printable(reply.GetIdentity().GetSource()))
	}
	for _, trust := range reply.GetTrust() {
		fmt.Fprintf(stderr, "For %s, of %s:\n", text.Printable(trust.GetCloudIdentity()), text.Printable(trust.GetSource()))
		var document any
		if err := json.Unmarshal([]byte(trust.GetDocument()), &document); err != nil {
			return err
		}
		if err := output.PrintJSON(stdout, document); err != nil {
			return err
		}
	}
	return nil
}
