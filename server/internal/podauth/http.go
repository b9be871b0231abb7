package podauth

import (
	"errors"
	"io"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/connlimit"
	"github.com/credbroker/credbroker/internal/limit"
	"github.com/credbroker/credbroker/internal/refusal"
	"github.com/credbroker/credbroker/internal/retry"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/server/internal/broker"
)

// Wire is a cloud's HTTP protocol. It parses and encodes, and decides nothing about who gets what.
type Wire interface {
	Method() broker.Method
	// Read parses a request. Its error is a refusal that quotes no value, since any could be a secret.
	Read(*http.Request) (Request, error)
	WriteError(http.ResponseWriter, *broker.Failure)
}

// Request is a well-formed request of a Wire.
type Request struct {
	// Public, if set, writes a reply that anybody may have, and the other fields are not used.
	Public func(http.ResponseWriter)

	Token   string
	Options *brokerv1.TokenOptions
	// Parse says what the request asks for, in the namespace of the token's ServiceAccount.
	Parse func(*resolver.Resolver, ServiceAccount) (resolver.Request, error)
	Write func(http.ResponseWriter, broker.Issued)
}

// Handler serves a Wire.
func (l *Listener) Handler(wire Wire) http.Handler {
	// A controller asks for one public reply for each of its tenants when it starts.
	return &handler{Listener: l, wire: wire, quickReplies: limit.NewRate[string](200, 5000)}
}

type handler struct {
	*Listener
	wire         Wire
	quickReplies *limit.Rate[string] // by host
}

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Cache-Control", "no-store")
	if failure, ok := errors.AsType[*broker.Failure](h.serve(w, r)); ok {
		h.wire.WriteError(w, failure)
	}
}

func (h *handler) serve(w http.ResponseWriter, r *http.Request) (err error) {
	ctx, host := r.Context(), connlimit.Host(r.RemoteAddr)
	defer func() {
		if p := recover(); p != nil { // net/http would log the panic's value.
			err = h.broker.Refuse(&broker.Call{Method: h.wire.Method(), Caller: &broker.Caller{Address: r.RemoteAddr}}, refusal.FromPanic(p))
		}
	}()
	if h.quickRefusals.IsEmpty(host) {
		w.Header().Set("Connection", "close") // so that the limit on new connections applies
	}
	request, err := h.wire.Read(r)
	if err != nil {
		return h.refuseStranger(ctx, r.RemoteAddr, err)
	}
	if request.Public != nil {
		if !h.quickReplies.Allow(host) {
			retry.Sleep(ctx, time.Second)
		}
		request.Public(w)
		return nil
	}
	pod, caller, err := h.Authenticate(ctx, r.RemoteAddr, request.Token)
	if err != nil {
		return err
	}
	issued, err := h.broker.Issue(ctx, &broker.Call{
		Method: h.wire.Method(), Caller: caller, Target: &brokerv1.Target{Namespace: pod.Namespace}, Options: request.Options,
		Parse: func(r *resolver.Resolver) (resolver.Request, error) { return request.Parse(r, pod.ServiceAccount) },
	})
	if err == nil {
		request.Write(w, issued)
	}
	return err
}

const (
	maxFormSize = 32 << 10
	maxFields   = 32
)

// ReadForm returns the fields in a request's URL and in its body. A field may be repeated only with
// the same value. The error is as for Wire.Read.
func ReadForm(r *http.Request) (map[string]string, error) {
	var text strings.Builder
	if _, err := io.CopyBuffer(&text, io.LimitReader(r.Body, maxFormSize+1), make([]byte, 2<<10)); err != nil {
		return nil, Malformed("the body did not arrive")
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); text.Len() > 0 && mediaType != "application/x-www-form-urlencoded" {
		return nil, Malformed("the body is not application/x-www-form-urlencoded")
	}
	if r.URL.RawQuery != "" {
		text.WriteString("&" + r.URL.RawQuery)
	}
	if text.Len() > maxFormSize || strings.Count(text.String(), "&") >= maxFields {
		return nil, Malformed("the form has more than %d bytes or %d fields", maxFormSize, maxFields)
	}
	values, err := url.ParseQuery(text.String())
	if err != nil {
		return nil, Malformed("the body or the URL is not a form")
	}
	form := make(map[string]string, len(values))
	for name, all := range values {
		for _, value := range all {
			if value != all[0] {
				return nil, Malformed("a field has more than one value")
			}
		}
		form[name] = all[0]
	}
	return form, nil
}

// Malformed returns INVALID_REQUEST.
func Malformed(format string, args ...any) *refusal.Error {
	return refusal.New(brokerv1.ReasonInvalidRequest, "", format, args...)
}
