package cloud

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"
)

// maxReply is hundreds of times the size of any real token reply.
const maxReply = 1 << 20

var errOversized = errors.New("the reply is larger than 1 MiB")

// Exchange is the HTTP client that an SDK gets for one call. It follows no redirect,
// which would carry a secret elsewhere, and keeps the last reply: an SDK's own error
// may quote the request or the reply, so errors are rebuilt from this instead.
type Exchange struct {
	// Status is 0 if no reply came.
	Status int
	Header http.Header
	Body   []byte

	client *Client
	err    error // why no reply came
}

// Do implements the SDKs' HTTP client interfaces.
func (x *Exchange) Do(req *http.Request) (*http.Response, error) {
	*x = Exchange{client: x.client}
	resp, err := x.client.transport.RoundTrip(req)
	if err != nil {
		x.err = err
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReply+1))
	if len(body) > maxReply {
		err = errOversized
	}
	if err != nil {
		x.err = err
		return nil, err
	}
	x.Status, x.Header, x.Body = resp.StatusCode, resp.Header, body
	resp.Body = io.NopCloser(bytes.NewReader(body))
	return resp, nil
}

// retryAfter returns the wait that the reply asks for, or 0.
func (x *Exchange) retryAfter() time.Duration {
	value := x.Header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	}
	if at, err := http.ParseTime(value); err == nil {
		return max(time.Until(at), 0)
	}
	return 0
}
