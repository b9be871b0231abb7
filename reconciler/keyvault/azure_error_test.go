package keyvault

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

func TestAnErrorQuotesNoTokenOfItsRequest(t *testing.T) {
	err := newAzureError("read the vault", runtime.NewResponseError(&http.Response{
		StatusCode: http.StatusForbidden,
		Body:       io.NopCloser(strings.NewReader(`{"error":{"code":"\u001bplanted-1","message":"planted-1 planted-2 planted-3"}}`)),
		Request: &http.Request{URL: &url.URL{}, Header: http.Header{
			"Authorization":                {"Bearer planted-1"},
			"X-Ms-Authorization-Auxiliary": {"Bearer planted-2, Bearer planted-3"},
		}},
	}))
	if want := `403 "\x1b[token]": "[token] [token] [token]"`; !strings.HasSuffix(err.Error(), want) {
		t.Errorf("got %q, want it to end in %s", err, want)
	}
}
