package broker

// Method is a kind of call, as the audit log and the metrics name it.
type Method string

// The methods.
const (
	GetToken        Method = "GetToken"
	WatchToken      Method = "WatchToken"
	GetClientConfig Method = "GetClientConfig"
	Explain         Method = "Explain"
	WhoAmI          Method = "WhoAmI"
	ListCredentials Method = "ListCredentials"
	ProbeCredential Method = "ProbeCredential"
	Enroll          Method = "Enroll"
	AssumeRole      Method = "AssumeRoleWithWebIdentity"
	EntraToken      Method = "EntraToken"
	Health          Method = "Health"
	Reflection      Method = "Reflection"
)

// rules are what applies to one method, besides the limits that apply to all.
type rules struct {
	// quiet says that a success has no audit line, since it neither uses a credential nor gives one.
	quiet bool
	// status says that only grants with allowStatus count, and that the caller gets no token.
	status bool
	// perSecond and burst, if set, limit each caller's calls.
	perSecond, burst float64
}

// methods has a row for each method. A call of any other is refused. The ways in, and the grants
// that count for each, are in resolver.Access.
var methods = map[Method]rules{
	GetToken:        {},
	WatchToken:      {},
	GetClientConfig: {},
	Explain:         {quiet: true},
	WhoAmI:          {quiet: true},
	ListCredentials: {quiet: true, status: true, perSecond: 2, burst: 100},
	ProbeCredential: {status: true, perSecond: 20, burst: 200},
	Enroll:          {},
	AssumeRole:      {},
	EntraToken:      {},
	Health:          {quiet: true},
	Reflection:      {quiet: true},
}
