package call

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clientauth "k8s.io/client-go/pkg/apis/clientauthentication/v1"

	"github.com/credbroker/credbroker/client"
	"github.com/credbroker/credbroker/cmd/credbroker/internal/output"
)

// printExecCredential answers in the version that the program asks for, since v1beta1 has the same
// fields. The expiry is the time to ask again, so that a revocation reaches a program that keeps running.
func printExecCredential(w io.Writer, token *client.Token) error {
	var asked metav1.TypeMeta
	if err := json.Unmarshal([]byte(cmp.Or(os.Getenv("KUBERNETES_EXEC_INFO"), "{}")), &asked); err != nil {
		return fmt.Errorf("KUBERNETES_EXEC_INFO: %w", err)
	}
	return output.PrintJSON(w, clientauth.ExecCredential{
		TypeMeta: metav1.TypeMeta{Kind: "ExecCredential", APIVersion: cmp.Or(asked.APIVersion, clientauth.SchemeGroupVersion.String())},
		Status:   &clientauth.ExecCredentialStatus{Token: token.Reveal().GetLogin().GetPassword(), ExpirationTimestamp: &metav1.Time{Time: token.RefreshAt}},
	})
}
