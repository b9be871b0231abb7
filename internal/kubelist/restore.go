package kubelist

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

const probeTimeout = 10 * time.Second

// A restore moves the resourceVersion backwards. A client that resumes its watch from the
// version it knew gets no error, and no event until the cluster reaches that version again.
// So before a watch resumes, restoreTransport asks for the resource's current version. If that
// is lower, it answers 410 Gone, which makes a reflector or an informer list again.
//
// It answers the same while the API server is down. A restore needs such an outage, and a
// busy cluster may pass the old version again before the client reconnects.
type restoreTransport struct{ next http.RoundTripper }

func (t restoreTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	query := req.URL.Query()
	resumeFrom := query.Get("resourceVersion")
	if query.Get("watch") != "true" || resumeFrom == "" || query.Get("sendInitialEvents") == "true" {
		return t.next.RoundTrip(req)
	}
	current, err := t.currentVersion(req)
	if apierrors.IsTooManyRequests(err) {
		return nil, err // The client tries the watch again. A list would add to the load.
	} else if err != nil {
		return gone(req, "the watch cannot resume: "+err.Error())
	}
	if order, err := resourceversion.CompareResourceVersion(current, resumeFrom); err == nil && order < 0 {
		return gone(req, fmt.Sprintf("the resourceVersion went back from %s to %s, as after a restore of etcd", resumeFrom, current))
	}
	return t.next.RoundTrip(req)
}

// currentVersion makes a consistent read of the watched resource. It returns "" if that read is
// forbidden, since the watch's own error is then more useful.
func (t restoreTransport) currentVersion(watch *http.Request) (string, error) {
	ctx, cancel := context.WithTimeout(watch.Context(), probeTimeout)
	defer cancel()
	probe := watch.Clone(ctx)
	probe.URL.RawQuery = url.Values{"limit": {"1"}, "fieldSelector": watch.URL.Query()["fieldSelector"]}.Encode()
	probe.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json")
	reply, err := t.next.RoundTrip(probe)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		var list struct{ Metadata metav1.ListMeta }
		err := json.NewDecoder(reply.Body).Decode(&list)
		return list.Metadata.ResourceVersion, err
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound:
		return "", nil
	case http.StatusTooManyRequests:
		return "", apierrors.NewTooManyRequests("the API server is too busy to resume a watch", 0)
	}
	return "", fmt.Errorf("the API server answered %d", reply.StatusCode)
}

// gone is the API server's reply to a watch that can no longer be resumed.
func gone(req *http.Request, message string) (*http.Response, error) {
	status := apierrors.NewResourceExpired(message).Status()
	status.APIVersion, status.Kind = "v1", "Status"
	body, err := json.Marshal(status)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		StatusCode: http.StatusGone,
		Header:     http.Header{"Content-Type": {"application/json"}},
		Body:       io.NopCloser(bytes.NewReader(body)),
		Request:    req,
	}, nil
}
