package sts

import (
	"encoding/xml"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/server/internal/broker"
)

func FuzzForm(f *testing.F) {
	const good = "Action=AssumeRoleWithWebIdentity&RoleArn=arn:aws:iam::123456789012:role/r&WebIdentityToken=PLANTED"
	for _, more := range []string{"", "&PolicyArns=", "&Policy=PLANTED", "&PLANTED=1", "&RoleArn=PLANTED", "&DurationSeconds=PLANTED", "&%zz", ";policy=x"} {
		f.Add(good + more)
	}
	f.Fuzz(func(t *testing.T, body string) {
		request := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
		_, err := Wire{}.Read(request)
		if err == nil {
			form, _ := url.ParseQuery(body)
			if arns := form["RoleArn"]; arns[0] != arns[len(arns)-1] || form.Has("Policy") || form.Get("PolicyArns") != "" {
				t.Errorf("accepted %q", body)
			}
			return
		}
		reply := httptest.NewRecorder()
		Wire{}.WriteError(reply, &broker.Failure{Refusal: refusal.From(err)})
		var decoded errorResponse
		if err := xml.Unmarshal(reply.Body.Bytes(), &decoded); err != nil || decoded.Type != "Sender" || strings.Contains(reply.Body.String(), "PLANTED") {
			t.Errorf("got %s (%v)", reply.Body, err)
		}
	})
}
