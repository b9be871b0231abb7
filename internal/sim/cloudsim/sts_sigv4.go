package cloudsim

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// signature is a SigV4 Authorization header.
type signature struct{ accessKeyID, date, region, service, headers, value string }

var authorization = regexp.MustCompile(
	`^AWS4-HMAC-SHA256 Credential=([^/]+)/(\d{8})/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=([^,]+), ?Signature=([0-9a-f]{64})$`)

// parseSignature returns the zero signature for a request that has none for the service.
func parseSignature(r *http.Request, service string) signature {
	m := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if m == nil || m[4] != service {
		return signature{}
	}
	return signature{accessKeyID: m[1], date: m[2], region: m[3], service: service, headers: m[5], value: m[6]}
}

func (s *STS) authenticate(r *http.Request, signed signature, body []byte) (Principal, *refusal) {
	caller, known := s.Lookup(signed.accessKeyID)
	signedAt, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")) // If unreadable, it is too old.
	var refused *refusal
	switch region := hostRegion(r.Host); {
	case signed == signature{}:
		refused = refuse(http.StatusForbidden, "MissingAuthenticationToken", "The request is not signed.")
	case !known, r.Header.Get("X-Amz-Security-Token") != caller.sessionToken,
		regionPartition(signed.region) != parseARN(caller.ARN).partition:
		refused = refuse(http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid.")
	case region != "" && region != signed.region:
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "The credential is not scoped to this region.")
	case time.Since(signedAt).Abs() > 15*time.Minute:
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "Signature expired.")
	case signed.value != signed.expected(r, body, caller.secret):
		refused = refuse(http.StatusForbidden, "SignatureDoesNotMatch", "The signature does not match. Check the secret access key.")
	case !caller.Expires.IsZero() && !time.Now().Before(caller.Expires):
		refused = refuse(http.StatusForbidden, "ExpiredToken", "The security token included in the request is expired.")
	}
	return caller, refused
}

// expected computes the signature without the SDK's signer, which it is there to check.
func (s signature) expected(r *http.Request, body []byte, secret string) string {
	canonical := []string{r.Method, "/", strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20")}
	for name := range strings.SplitSeq(s.headers, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		switch name {
		case "host":
			value = r.Host
		case "content-length":
			value = strconv.Itoa(len(body))
		}
		canonical = append(canonical, name+":"+strings.Join(strings.Fields(value), " "))
	}
	canonical = append(canonical, "", s.headers, hexSHA256(body))

	scope := []string{s.date, s.region, s.service, "aws4_request"}
	toSign := strings.Join([]string{
		"AWS4-HMAC-SHA256", r.Header.Get("X-Amz-Date"), strings.Join(scope, "/"), hexSHA256([]byte(strings.Join(canonical, "\n"))),
	}, "\n")
	key := []byte("AWS4" + secret)
	for _, part := range append(scope, toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func hexSHA256(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}
