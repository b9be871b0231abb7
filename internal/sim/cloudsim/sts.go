package cloudsim

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"encoding/json"
	"encoding/xml"
	"io"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
)

// A User is whoever holds a pair of keys that STS did not issue.
type User struct {
	// ARN is an IAM user's. An assumed-role ARN makes the keys a role's session,
	// as a pod's are under IRSA, so that the one-hour cap applies to them.
	ARN             string
	AccessKeyID     string
	SecretAccessKey string
	SessionToken    string    // optional
	Expires         time.Time // zero: never
}

// A Role is an IAM role and its trust policy.
type Role struct {
	ARN string
	// Trusts lists who may assume it: the ARN of a user, of a role or of an
	// account's root, or "*".
	Trusts                 []string
	ExternalID             string // required of callers, if set
	AllowTagSession        bool
	AllowSetSourceIdentity bool
	MaxDuration            time.Duration // zero: an hour
	Federations            []Federation  // for AssumeRoleWithWebIdentity
}

// A Principal is whom an access key belongs to.
type Principal struct {
	ARN       string // as GetCallerIdentity reports it
	AccountID string
	Expires   time.Time // zero: never

	// The rest is set for sessions.
	RoleARN        string
	ParentKeyID    string // the key that signed AssumeRole
	Subject        string // of the web identity token
	SourceIdentity string
	Tags           map[string]string
	InlinePolicy   string
	PolicyARNs     []string

	transitiveTags []string
	secret         string
	sessionToken   string
	revoked        bool
}

// mayCall reports whether a session's policies leave it an action. Of an inline policy only the
// allowed actions count, and a managed policy allows all.
func (p Principal) mayCall(action string) bool {
	var policy struct{ Statement any }
	_ = json.Unmarshal([]byte(p.InlinePolicy), &policy) // AssumeRole has checked it.
	for _, statement := range listOf[object](policy.Statement) {
		for _, pattern := range listOf[string](statement["Action"]) {
			if ok, _ := path.Match(strings.ToLower(pattern), strings.ToLower(action)); ok && statement["Effect"] == "Allow" {
				return true
			}
		}
	}
	return p.InlinePolicy == "" || len(p.PolicyARNs) > 0
}

// STS simulates the AWS Security Token Service, in every partition.
type STS struct {
	recorder
	issuers *issuers

	mu    sync.Mutex           // guards the fields below
	keys  map[string]Principal // by access key ID
	roles map[string]Role      // by ARN
}

func newSTS(trusted *issuers) *STS {
	return &STS{issuers: trusted, keys: map[string]Principal{}, roles: map[string]Role{}}
}

// SetUser registers a pair of keys, or replaces the pair with its access key ID.
func (s *STS) SetUser(user User) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[user.AccessKeyID] = Principal{
		ARN:          user.ARN,
		AccountID:    parseARN(user.ARN).account,
		Expires:      user.Expires,
		secret:       user.SecretAccessKey,
		sessionToken: user.SessionToken,
	}
}

// SetRole registers a role, or replaces the one with its ARN.
func (s *STS) SetRole(role Role) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roles[role.ARN] = role
}

// RemoveRole removes a role. Its sessions last until they expire.
func (s *STS) RemoveRole(arn string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.roles, arn)
}

// RevokeSessions denies everything to the sessions that a role has now, as the IAM
// console's action of that name does. Later sessions work.
func (s *STS) RevokeSessions(roleARN string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, principal := range s.keys {
		if parseARN(roleARN).covers(parseARN(principal.ARN)) {
			principal.revoked = true
			s.keys[id] = principal
		}
	}
}

// Lookup returns whom an access key belongs to, even an expired one.
func (s *STS) Lookup(accessKeyID string) (Principal, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	principal, ok := s.keys[accessKeyID]
	return principal, ok
}

// role returns a role or, if there is none, one that trusts nobody.
func (s *STS) role(arn string) Role {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.roles[arn]
}

func (s *STS) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(io.LimitReader(r.Body, 1<<20))
	r.Body = io.NopCloser(bytes.NewReader(body))
	if err != nil || r.ParseForm() != nil {
		writeSTSRefusal(w, refuse(http.StatusBadRequest, "MalformedQueryString", "The request is malformed."))
		return
	}
	action, signed := Action(r.Form.Get("Action")), parseSignature(r, "sts")
	caller, _ := s.Lookup(signed.accessKeyID)
	fault := s.record(r, Call{
		Action:      action,
		Identity:    cmp.Or(r.Form.Get("RoleArn"), caller.ARN),
		AccessKeyID: signed.accessKeyID,
		Region:      signed.region,
	})
	if fault.intercept(w, r, writeSTSRefusal) {
		return
	}
	result, refused := s.answer(r, action, signed, body)
	if refused != nil {
		writeSTSRefusal(w, refused)
		return
	}
	if result.Credentials != nil {
		result.Credentials.Expiration = result.Credentials.Expiration.Add(fault.ExpirySkew)
	}
	result.XMLName.Local = string(action) + "Result"
	writeXML(w, http.StatusOK, string(action)+"Response", stsReply{Result: result})
}

func (s *STS) answer(r *http.Request, action Action, signed signature, body []byte) (*stsResult, *refusal) {
	if action == AssumeRoleWithWebIdentity {
		return s.assumeWithWebIdentity(r)
	}
	caller, refused := s.authenticate(r, signed, body)
	switch {
	case refused != nil:
		return nil, refused
	case action == AssumeRole:
		return s.assume(r.Form, signed.accessKeyID, caller)
	case action == GetCallerIdentity:
		return &stsResult{ARN: caller.ARN, Account: caller.AccountID, UserID: signed.accessKeyID}, nil
	default:
		return nil, refuse(http.StatusBadRequest, "InvalidAction", "There is no operation %s.", action)
	}
}

// startSession gives keys to a principal whose role has admitted it.
func (s *STS) startSession(session Principal, request assumeRequest) *stsResult {
	role := parseARN(request.roleARN)
	session.ARN = "arn:" + role.partition + ":sts::" + role.account + ":assumed-role/" + role.roleName() + "/" + request.sessionName
	session.AccountID, session.RoleARN = role.account, request.roleARN
	session.InlinePolicy, session.PolicyARNs = request.inlinePolicy, request.policyARNs
	session.Expires = time.Now().Add(request.duration).Truncate(time.Second).UTC()
	session.secret = (rand.Text() + rand.Text())[:40]
	session.sessionToken = strings.Repeat(rand.Text(), 30) // as long as a real one
	keyID := "ASIA" + rand.Text()[:16]

	s.mu.Lock()
	defer s.mu.Unlock()
	s.keys[keyID] = session
	return &stsResult{
		Credentials:    &stsCredentials{keyID, session.secret, session.sessionToken, session.Expires},
		User:           &stsRoleUser{session.ARN, "AROA" + keyID[4:] + ":" + request.sessionName},
		SourceIdentity: session.SourceIdentity,
		Subject:        session.Subject,
	}
}

type stsReply struct {
	Result    *stsResult
	Error     *stsError
	RequestID string `xml:"RequestId"`
}

type stsResult struct {
	XMLName        xml.Name
	Credentials    *stsCredentials
	User           *stsRoleUser `xml:"AssumedRoleUser"`
	SourceIdentity string       `xml:",omitempty"`
	Subject        string       `xml:"SubjectFromWebIdentityToken,omitempty"`
	ARN            string       `xml:"Arn,omitempty"`
	Account        string       `xml:",omitempty"`
	UserID         string       `xml:"UserId,omitempty"`
}

type stsCredentials struct {
	AccessKeyID     string `xml:"AccessKeyId"`
	SecretAccessKey string
	SessionToken    string
	Expiration      time.Time
}

type stsRoleUser struct {
	ARN string `xml:"Arn"`
	ID  string `xml:"AssumedRoleId"`
}

type stsError struct{ Type, Code, Message string }

func writeSTSRefusal(w http.ResponseWriter, refused *refusal) {
	blame, code := "Sender", refused.code
	if refused.status >= http.StatusInternalServerError {
		blame, code = "Receiver", cmp.Or(code, "InternalFailure")
	}
	writeXML(w, refused.status, "ErrorResponse", stsReply{Error: &stsError{blame, cmp.Or(code, "Throttling"), refused.message}})
}

func writeXML(w http.ResponseWriter, status int, root string, reply stsReply) {
	reply.RequestID = uuid.NewString()
	w.Header().Set("Content-Type", "text/xml")
	w.Header().Set("X-Amzn-Requestid", reply.RequestID)
	w.WriteHeader(status)
	start := xml.StartElement{Name: xml.Name{Space: "https://sts.amazonaws.com/doc/2011-06-15/", Local: root}}
	_ = xml.NewEncoder(w).EncodeElement(reply, start) // Only a client that has gone can fail this.
}
