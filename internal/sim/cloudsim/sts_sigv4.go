package cloudsim

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// signature is a request's SigV4 signature, from its headers or, if it is presigned, from its query.
type signature struct{ accessKeyID, region, service, headers, value string }

var authorization = regexp.MustCompile(`Credential=([^/]+)/\d{8}/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$`)

// parseSignature returns the zero signature for a request that has none for the service.
func parseSignature(r *http.Request, service string) signature {
	text := r.Header.Get("Authorization")
	if q := r.URL.Query(); text == "" {
		text = "Credential=" + q.Get("X-Amz-Credential") + ",SignedHeaders=" + q.Get("X-Amz-SignedHeaders") + ",Signature=" + q.Get("X-Amz-Signature")
	}
	m := authorization.FindStringSubmatch(text)
	if m == nil || m[3] != service {
		return signature{}
	}
	return signature{accessKeyID: m[1], region: m[2], service: service, headers: m[4], value: m[5]}
}

func (s *STS) authenticate(r *http.Request, signed signature, body []byte) (Principal, *refusal) {
	caller, known := s.Lookup(signed.accessKeyID)
	param := func(name string) string { return cmp.Or(r.Header.Get(name), r.URL.Query().Get(name)) }
	signedAt, _ := time.Parse("20060102T150405Z", param("X-Amz-Date")) // If unreadable, it is too old.
	var refused *refusal
	switch region := hostRegion(r.Host); {
	case signed == signature{}:
		refused = refuse(http.StatusForbidden, "MissingAuthenticationToken", "The request is not signed.")
	case !known, param("X-Amz-Security-Token") != caller.sessionToken,
		regionPartition(signed.region) != parseARN(caller.ARN).partition:
		refused = refuse(http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid.")
	case region != "" && region != signed.region:
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "The credential is not scoped to this region.")
	case time.Since(signedAt).Abs() > 15*time.Minute:
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "Signature expired.")
	case !signed.matches(r, body, caller.secret, signedAt):
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "The signature does not match. Check the secret access key.")
	case !caller.Expires.IsZero() && !time.Now().Before(caller.Expires):
		refused = refuse(http.StatusForbidden, "ExpiredToken", "The security token included in the request is expired.")
	}
	return caller, refused
}

// matches signs the signed parts of a request again, and compares.
func (s signature) matches(r *http.Request, body []byte, secret string, signedAt time.Time) bool {
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	again := &http.Request{Method: r.Method, Host: r.Host, URL: &url.URL{Path: "/", RawQuery: query.Encode()}, Header: http.Header{}}
	for name := range strings.SplitSeq(s.headers, ";") {
		if name == "content-length" {
			again.ContentLength = int64(len(body))
		} else if name != "host" {
			again.Header[http.CanonicalHeaderKey(name)] = r.Header.Values(name)
		}
	}
	keys, hash := aws.Credentials{AccessKeyID: s.accessKeyID, SecretAccessKey: secret}, fmt.Sprintf("%x", sha256.Sum256(body))
	if r.Header.Get("Authorization") == "" {
		presigned, _, err := v4.NewSigner().PresignHTTP(r.Context(), keys, again, hash, s.service, s.region, signedAt)
		return err == nil && strings.HasSuffix(presigned, s.value)
	}
	err := v4.NewSigner().SignHTTP(r.Context(), keys, again, hash, s.service, s.region, signedAt)
	return err == nil && strings.HasSuffix(again.Header.Get("Authorization"), s.value)
}
