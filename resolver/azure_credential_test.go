package resolver_test

import (
	"bytes"
	"encoding/asn1"
	"encoding/base64"
	"encoding/pem"
	"math/big"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/credbroker/credbroker/api/brokerv1"
	"github.com/credbroker/credbroker/internal/testenv"
	fx "github.com/credbroker/credbroker/internal/testenv/fixture"
	"github.com/credbroker/credbroker/resolver"
	"github.com/credbroker/credbroker/resolver/plan"
)

const (
	bySecret      = brokerv1.Method_METHOD_CLIENT_SECRET
	byCertificate = brokerv1.Method_METHOD_CLIENT_CERTIFICATE
	byWorkload    = brokerv1.Method_METHOD_WORKLOAD_IDENTITY
	byManaged     = brokerv1.Method_METHOD_MANAGED_IDENTITY
)

func subjectIs(want string) func(*testing.T, *plan.Plan) {
	return func(t *testing.T, p *plan.Plan) {
		if got := p.Base().Federation.Subject(); got != want {
			t.Errorf("the subject is %q, want %q", got, want)
		}
	}
}

// forDefaultCredential makes each row ask for the default credential of namespace a.
func forDefaultCredential(source string, rows []decision) []decision {
	for i := range rows {
		rows[i].target, rows[i].source = fx.Azure("a", nil), source
	}
	return rows
}

func TestATenantsSecretChoosesItsMethodOrIsRefused(t *testing.T) {
	ids := func(more ...string) []string { return list(fx.AzureIDs("a", fx.NamespaceSecret, "a", more...)) }
	edited := func(from, to string) []string { return list(strings.Replace(ids()[0], from, to, 1)) }
	globalsIDs := func(more ...string) []string { return list(fx.AzureIDs("a", fx.NamespaceSecret, "global", more...)) }
	shared, pod := resolver.Config{AzureSharedFederation: list("a")}, resolver.Config{AzureAllowPodIdentity: true}
	rows := []decision{
		{name: "three bare IDs", objects: ids(), method: byWorkload, verify: subjectIs("system:serviceaccount:a:aso-workload")},
		{name: "a secret comes first", objects: ids("AZURE_CLIENT_SECRET: PLANTED", "AZURE_CLIENT_CERTIFICATE: junk", "AUTH_MODE: podidentity"), method: bySecret},
		{name: "unrelated keys", objects: ids("AZURE_LOCATION: westus", "notes: x", "AZURE_SYNC_PERIOD: 1h"), method: byWorkload},
		{name: "whitespace and capitals", objects: edited(fx.GUID("a"), `" `+strings.ToUpper(fx.GUID("a"))+`\r\n"`), verify: func(t *testing.T, p *plan.Plan) {
			if p.Azure().ClientID != fx.GUID("a") {
				t.Errorf("the client ID is %q", p.Azure().ClientID)
			}
		}},
		{name: "a missing key", objects: edited("AZURE_TENANT_ID", "notes"), reason: invalid, says: list("AZURE_TENANT_ID is missing", "objects.yaml:1")},
		{name: "a blank secret", objects: ids(`AZURE_CLIENT_SECRET: " "`), reason: invalid, says: list("AZURE_CLIENT_SECRET is blank", "objects.yaml:8")},
		{name: "a secret that became a key", objects: ids(`"AZURE_CLIENT_SECRET:PLANTED":`), reason: invalid, says: list("space missing")},
		{name: "a null secret", objects: ids("AZURE_CLIENT_SECRET:"), reason: invalid},
		{name: "a secret under the wrong key", objects: edited(fx.GUID("a"), "PLANTED"), reason: invalid, says: list("AZURE_CLIENT_ID must be a GUID")},
		{name: "the tenant common", objects: edited(fx.Tenant, "common"), reason: invalid},
		{name: "a tenant with a path", objects: edited(fx.Tenant, "a.example/../b"), reason: invalid},
		{name: "too many other tenants", objects: ids("AZURE_ADDITIONAL_TENANTS: " + strings.Repeat("a.example,", 401)), reason: invalid, says: list("400")},
		{name: "every other tenant", objects: ids(`AZURE_ADDITIONAL_TENANTS: "*"`), reason: invalid},
		{name: "an unknown mode", objects: ids("AUTH_MODE: msi"), reason: invalid, says: list("AUTH_MODE")},
		{name: "a password and no certificate", objects: ids("AZURE_CLIENT_CERTIFICATE_PASSWORD: PLANTED"), reason: invalid},
		{name: "a file", objects: ids("AZURE_FEDERATED_TOKEN_FILE: /var/run/token"), reason: invalid, says: list("names a file")},
		{name: "the broker's endpoint", objects: ids("AZURE_AUTHORITY_HOST: https://LOGIN.microsoftonline.com"), method: byWorkload},
		{name: "another endpoint", objects: ids("AZURE_AUTHORITY_HOST: https://evil.example"), reason: invalid, says: list("AZURE_AUTHORITY_HOST")},

		{name: "an allowed ServiceAccount", objects: ids("AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: aws-workload"), verify: subjectIs("system:serviceaccount:a:aws-workload")},
		{name: "any other", objects: ids("AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: admin"), reason: invalid, says: list("--federation-service-accounts")},
		{name: "one with a path", objects: ids("AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: ../b/x"), config: resolver.Config{FederationServiceAccounts: list("*")}, reason: invalid},
		{name: "one in the broker's namespace", objects: ids(), config: resolver.Config{BrokerNamespace: "a"}, reason: invalid, says: list("own namespace")},
		{name: "shared federation", objects: ids(), config: shared, verify: subjectIs("")},
		{name: "leaving shared federation", objects: ids("AZURE_WORKLOAD_IDENTITY_SERVICE_ACCOUNT: aso-workload"), config: shared, verify: subjectIs("system:serviceaccount:a:aso-workload")},
		{name: "shared federation with the global client", objects: globalsIDs(), config: shared, reason: invalid, says: list("global credential")},
		{name: "pod identity", objects: ids("AUTH_MODE: PodIdentity"), config: pod, method: byManaged},
		{name: "pod identity without the flag", objects: ids("AUTH_MODE: podidentity"), reason: invalid, says: list("--azure-allow-pod-identity")},
		{name: "pod identity with the global client", objects: globalsIDs("AUTH_MODE: podidentity"), config: pod, reason: invalid},
	}
	for _, key := range list("AZURE_CLIENT_SECERT", "azure_client_secret", "AZURE-CLIENT-SECRET", "CLIENT_SECRET", "clientSecret", "ARM_CLIENT_SECRET", "AZURE_SECRET") {
		rows = append(rows, decision{name: "the near miss " + key, objects: ids(key + ": PLANTED"), reason: invalid, says: list("did you mean AZURE_CLIENT_SECRET?")})
	}
	decide(t, list(fx.GrantAll(), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")), forDefaultCredential("Secret/a/aso-credential", rows))
}

func TestATenantCannotUseAMisspeltGlobalClientID(t *testing.T) {
	garbled := strings.Replace(fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global"), "AZURE_CLIENT_ID", "AZURE_CLIENTID", 1)
	decide(t, list(fx.GrantAll(), garbled), forDefaultCredential(globalSource, []decision{{
		name: "by shared federation", objects: list(fx.AzureIDs("a", fx.NamespaceSecret, "global")),
		config: resolver.Config{AzureSharedFederation: list("a")}, reason: invalid, says: list("must be a GUID"),
	}}))
}

var systemAssigned = strings.Replace(fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, "global"), fx.GUID("global"), `""`, 1)

func TestOnlyPodIdentityCouldReachASystemAssignedGlobalCredential(t *testing.T) {
	own := fx.AzureIDs("a", fx.NamespaceSecret, "a")
	config := resolver.Config{AzureSharedFederation: list("a"), AzureAllowPodIdentity: true}
	decide(t, list(fx.GrantAll(), systemAssigned), forDefaultCredential("Secret/a/aso-credential", []decision{
		{name: "shared federation", objects: list(own), config: config},
		{name: "pod identity", objects: list(own + "\n  AUTH_MODE: podidentity"), config: config, reason: invalid, says: list("must be a GUID")},
	}))
}

func TestTenantsTokensCanHaveAnotherAudienceThanTheClouds(t *testing.T) {
	const ofASO = "api://AzureADTokenExchange"
	audienceIs := func(want string) func(*testing.T, *plan.Plan) {
		return func(t *testing.T, p *plan.Plan) {
			if got := p.Base().Federation.Audiences; !slices.Equal(got, list(want)) {
				t.Errorf("the audiences are %q, want %s", got, want)
			}
		}
	}
	gov := testenv.Must(resolver.NamedAzureCloud("usgov"))
	decide(t, list(fx.GrantAll(), fx.AzureIDs("a", fx.NamespaceSecret, "a")), forDefaultCredential("Secret/a/aso-credential", []decision{
		{name: "the cloud's", config: resolver.Config{AzureCloud: gov}, verify: audienceIs(ofASO + "USGov")},
		{name: "ASO's", config: resolver.Config{AzureCloud: gov, AzureFederationAudience: ofASO}, verify: audienceIs(ofASO)},
		{
			name: "the broker's own token keeps the cloud's", verify: audienceIs(ofASO + "USGov"),
			config: resolver.Config{AzureCloud: gov, AzureFederationAudience: ofASO, AzureSharedFederation: list("a")},
		},
	}))
}

func TestTheGlobalSecretHasItsOwnOrderOfMethods(t *testing.T) {
	ids := func(more ...string) string {
		return fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, "global", more...)
	}
	cert, key := fx.ClientCertificatePEM()
	decide(t, list(fx.GrantAll(), fx.Namespace("a")), forDefaultCredential(globalSource, []decision{
		{name: "three bare IDs", objects: list(ids()), method: byManaged},
		{name: "blank and unknown keys", objects: list(ids(`AZURE_CLIENT_SECRET: ""`, `AZURE_AUTHORITY_HOST: ""`, "AZURE_SYNC_PERIOD: 1h", `USE_WORKLOAD_IDENTITY_AUTH: "false"`)), method: byManaged},
		{name: "a secret", objects: list(ids("AZURE_CLIENT_SECRET: s")), method: bySecret},
		{name: "a certificate before a secret", objects: list(fx.WithCertificate(ids("AZURE_CLIENT_SECRET: s"), []byte(cert+key))), method: byCertificate},
		{name: "workload identity first", objects: list(ids("AZURE_CLIENT_SECRET: s", "USE_WORKLOAD_IDENTITY_AUTH: true")), method: byWorkload, verify: subjectIs("")},
		{name: "a blank client ID", objects: list(systemAssigned), method: byManaged, verify: func(t *testing.T, p *plan.Plan) {
			if p.Azure().ClientID != "" {
				t.Errorf("the client ID is %q", p.Azure().ClientID)
			}
		}},
		{name: "a blank client ID beside a secret", objects: list(systemAssigned + "\n  AZURE_CLIENT_SECRET: s"), reason: invalid, says: list("AZURE_CLIENT_ID")},
		{name: "a misspelt client ID", objects: list(strings.Replace(ids(), "CLIENT_ID", "CLIENTID", 1)), reason: invalid, says: list("AZURE_CLIENT_ID")},
		{name: "a switch that is neither on nor off", objects: list(ids("USE_WORKLOAD_IDENTITY_AUTH: please")), reason: invalid},
	}))
}

func TestCertificatesAreReadInEveryUsualForm(t *testing.T) {
	const password = "AZURE_CLIENT_CERTIFICATE_PASSWORD: "
	with := func(content string, more ...string) []string {
		return list(fx.WithCertificate(fx.AzureIDs("a", fx.NamespaceSecret, "a", more...), []byte(content)))
	}
	pfx := func(encoder *pkcs12.Encoder, password string) string {
		cert, key := fx.ClientCertificate()
		data, err := encoder.Encode(key, cert, nil, password)
		if err != nil {
			t.Fatal(err)
		}
		return string(data)
	}
	cert, key := fx.ClientCertificatePEM()
	modern := pfx(pkcs12.Modern2023, "PLANTED")
	ber := "\x30\x80" + modern[4:] + "\x00\x00" // with an indefinite length, as Bouncy Castle writes
	parsed, _ := fx.ClientCertificate()
	keyless := testenv.Must(pkcs12.Modern2023.EncodeTrustStore(list(parsed), ""))
	utf16 := testenv.Must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(cert + key))
	// Each count of 0x010001 rounds becomes 0x7f0001, without the work of encoding that.
	costly := strings.ReplaceAll(pfx(pkcs12.Modern2023.WithIterations(0x010001), ""), "\x02\x03\x01\x00\x01", "\x02\x03\x7f\x00\x01")
	// Its serial number, 1, follows its version.
	negative := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: bytes.Replace(parsed.Raw, []byte{2, 1, 2, 2, 1, 1}, []byte{2, 1, 2, 2, 1, 0xff}, 1)}))
	// These are no valid keys, so a refusal for their size shows that none was parsed.
	huge := func(kind string, bits uint, numbers int) string {
		der, err := asn1.Marshal(slices.Repeat(list(new(big.Int).Lsh(big.NewInt(1), bits-1)), numbers))
		if kind == "PRIVATE KEY" && err == nil {
			der, err = asn1.Marshal(struct{ Wrapped []byte }{der})
		}
		if err != nil {
			t.Fatal(err)
		}
		return cert + string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	decide(t, list(fx.GrantAll()), forDefaultCredential("Secret/a/aso-credential", []decision{
		{name: "PEM", objects: with(cert + key), method: byCertificate},
		{name: "PEM from Windows, key first", objects: with("\ufeff" + strings.ReplaceAll(key+cert, "\n", "\r\n")), method: byCertificate},
		{name: "OpenSSL 3's PFX", objects: with(modern, password+"PLANTED"), method: byCertificate},
		{name: "an old PFX with no password", objects: with(pfx(pkcs12.LegacyDES, "")), method: byCertificate},
		{name: "a PFX with a newline after it", objects: with(modern+"\n", password+"PLANTED"), method: byCertificate},
		{name: "a PFX in base64", objects: with(base64.StdEncoding.EncodeToString([]byte(modern))+"\n", password+"PLANTED"), method: byCertificate},
		{name: "a wrong password", objects: with(modern, password+"PLANTED2"), reason: invalid, says: list("correct the password")},
		{name: "an empty password", objects: with(cert+key, password+`""`), method: byCertificate},
		{name: "a PFX with an empty password", objects: with(pfx(pkcs12.Modern2023, ""), password+`""`), method: byCertificate},
		{name: "PEM in UTF-16", objects: with(utf16), method: byCertificate},
		{name: "PEM in base64", objects: with(base64.StdEncoding.EncodeToString([]byte(cert + key))), method: byCertificate},
		{name: "a chain of 100", objects: with(strings.Repeat(cert, 100) + key), method: byCertificate},
		{name: "a PFX in BER", objects: with(ber, password+"PLANTED"), reason: invalid, says: list("BER", "openssl pkcs12")},
		{name: "a PFX cut short", objects: with(modern[:500], password+"PLANTED"), reason: invalid, says: list("truncated")},
		{name: "a PFX with no key", objects: with(string(keyless)), reason: invalid, says: list("private key missing")},
		{name: "a certificate in DER", objects: with(string(parsed.Raw)), reason: invalid, says: list("DER, with no private key")},
		{name: "PEM folded onto one line", objects: with(strings.ReplaceAll(cert+key, "\n", " ")), reason: invalid, says: list("line breaks", `"|"`)},
		{name: "PEM with its line breaks escaped", objects: with(strings.ReplaceAll(cert+key, "\n", `\n`)), reason: invalid, says: list("line breaks")},
		{name: "PEM cut short", objects: with(cert + key[:500]), reason: invalid, says: list("cut short")},
		{name: "an EC key", objects: with(cert + strings.ReplaceAll(key, "PRIVATE", "EC PRIVATE")), reason: invalid, says: list("use an RSA key")},
		{name: "no key", objects: with(cert), reason: invalid, says: list("no RSA private key")},
		{name: "no certificate", objects: with(key), reason: invalid, says: list("no certificate")},
		{name: "a file's name", objects: with("/etc/PLANTED.pem"), reason: invalid, says: list("not its name")},
		{name: "a PFX that is too much work", objects: with(costly), reason: invalid, says: list("rounds")},
		{name: "a key at the limit is parsed", objects: with(huge("RSA PRIVATE KEY", 8192, 5)), reason: invalid, says: list("private key that cannot be read")},
		{name: "a negative serial number", objects: with(negative + key), reason: invalid, says: list("negative serial number")},
		{name: "one in the chain", objects: with(negative + cert + key), method: byCertificate},
		{name: "a key past the limit", objects: with(huge("RSA PRIVATE KEY", 8193, 1)), reason: invalid, says: list("8192 bits")},
		{name: "a key past the limit, in PKCS#8", objects: with(huge("PRIVATE KEY", 8193, 1)), reason: invalid, says: list("8192 bits")},
		{name: "a key of very many numbers", objects: with(huge("RSA PRIVATE KEY", 2048, 100)), reason: invalid, says: list("8192 bits")},
	}))
}

func TestAMethodThatTheBrokerLacksIsRefusedByName(t *testing.T) {
	const key = "AZURE_USER_ASSIGNED_IDENTITY_CREDENTIALS"
	global := func(value string) []string {
		return list(fx.Namespace("a"), fx.AzureIDs(fx.BrokerNamespace, fx.GlobalSecret, "global", key+": "+value))
	}
	decide(t, list(fx.GrantAll()), forDefaultCredential("Secret/"+fx.BrokerNamespace+"/"+fx.GlobalSecret, []decision{
		{name: "in a tenant's Secret", objects: list(fx.AzureIDs("a", fx.NamespaceSecret, "a", key+": /PLANTED.json")), reason: invalid, says: list(key)},
		{name: "in the global one", objects: global("/PLANTED.json"), reason: invalid, says: list(key)},
		{name: "left empty by a chart", objects: global(`""`)},
	}))
}

func TestASecretPastALimitNeverLeadsToTheGlobalCredential(t *testing.T) {
	oversized := fx.AzureIDs("a", fx.NamespaceSecret, "a", "AZURE_CLIENT_SECRET: "+strings.Repeat("PLANTED", 3000))
	decide(t, list(fx.GrantAll(), fx.AzureSecret(fx.BrokerNamespace, fx.GlobalSecret, "global")), []decision{
		{name: "a client secret", objects: list(oversized), target: fx.Azure("a", nil), reason: invalid, says: list("AZURE_CLIENT_SECRET", "limit of 16 KiB")},
	})
}

func TestOnlyListedTenantsCanBeAskedFor(t *testing.T) {
	other := fx.GUID("other tenant")
	in := func(tenant string) *brokerv1.TokenOptions {
		return azureOptions(&brokerv1.AzureTokenOptions{TenantId: tenant})
	}
	decide(t, list(fx.GrantAll(), fx.AzureSecret("a", fx.NamespaceSecret, "a", "AZURE_ADDITIONAL_TENANTS: contoso.example, "+other)), forDefaultCredential("Secret/a/aso-credential", []decision{
		{name: "its own", options: in(fx.Tenant)},
		{name: "listed", options: in(strings.ToUpper(other)), verify: func(t *testing.T, p *plan.Plan) {
			if p.Azure().TenantID != other {
				t.Errorf("the tenant is %s", p.Azure().TenantID)
			}
		}},
		{name: "not listed", options: in(fx.GUID("third")), reason: brokerv1.ReasonInvalidRequest, says: list("AZURE_ADDITIONAL_TENANTS")},
	}))
}
