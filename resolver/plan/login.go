package plan

import (
	"errors"
	"regexp"
	"strconv"

	"github.com/credbroker/credbroker/api/brokerv1"
)

// Service is a kind of thing to log in to, as the request and the audit log name it.
type Service string

// The services.
const (
	Registry Service = "registry"
	Cluster  Service = "cluster"
	Database Service = "database"
)

// LoginName is what a login is for, as a grant or a request writes it. The zero value is no login.
type LoginName struct {
	Service Service
	Name    string
}

// LoginNameOf returns what options ask for. They may be nil.
func LoginNameOf(options *brokerv1.LoginOptions) LoginName {
	switch options.GetService().(type) {
	case *brokerv1.LoginOptions_Registry:
		return LoginName{Registry, options.GetRegistry()}
	case *brokerv1.LoginOptions_Cluster:
		return LoginName{Cluster, options.GetCluster()}
	case *brokerv1.LoginOptions_Database:
		return LoginName{Database, options.GetDatabase()}
	}
	return LoginName{}
}

// Options is the inverse of LoginNameOf.
func (n LoginName) Options() *brokerv1.LoginOptions {
	switch n.Service {
	case Registry:
		return &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Registry{Registry: n.Name}}
	case Cluster:
		return &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Cluster{Cluster: n.Name}}
	case Database:
		return &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Database{Database: n.Name}}
	}
	return nil
}

// String returns the service and the name, or "" for no login.
func (n LoginName) String() string {
	if n.Service == "" {
		return ""
	}
	return string(n.Service) + " " + n.Name
}

// LoginTarget is a valid LoginName, with what follows from it.
type LoginTarget struct {
	LoginName
	// Cloud is the one that has the host. It is empty for a cluster, which may be in either.
	Cloud Cloud
	// Region is set for ECR and RDS, and Domain for ACR.
	Region, Domain string
	// User and Address, which is HOST:PORT, are set for a database.
	User, Address string
}

const (
	maxLoginName = 512
	regionGroup  = `([a-z]{2,4}(?:-[a-z]+)+-\d+)`
)

var (
	acrPattern     = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*\.(azurecr\.(?:io|us|cn))$`)
	ecrPattern     = regexp.MustCompile(`^\d{12}\.dkr([.-])ecr(?:-fips)?\.` + regionGroup + `\.([a-z0-9.-]+)$`)
	clusterPattern = regexp.MustCompile(`^[A-Za-z0-9][\w-]{0,99}$`)
	// In China, "rds" can come before the region.
	rdsPattern = regexp.MustCompile(`^([\w.$+=,@-]+)@((?:[a-z0-9-]+\.)+(?:` + regionGroup + `\.rds|rds\.` + regionGroup + `)\.([a-z0-9.-]+):([1-9]\d*))$`)
)

// Parse checks that n can name its service in some cloud. The error continues a sentence that
// begins with the field's name.
func (n LoginName) Parse() (LoginTarget, error) {
	t := LoginTarget{LoginName: n}
	switch {
	case len(n.Name) > maxLoginName:
		return t, errors.New("is longer than " + strconv.Itoa(maxLoginName) + " bytes")
	case n.Service == Registry && !t.parseRegistry():
		return t, errors.New("is not the bare host of a registry in lower case, such as NAME.azurecr.io or ACCOUNT.dkr.ecr.REGION.amazonaws.com")
	case n.Service == Cluster && !clusterPattern.MatchString(n.Name):
		return t, errors.New("is not a cluster's name, of up to 100 letters, digits, hyphens and underscores")
	case n.Service == Database && !t.parseDatabase():
		return t, errors.New("is not USER@HOST:PORT, with a host of RDS in lower case, such as NAME.ID.REGION.rds.amazonaws.com")
	}
	return t, nil
}

func (t *LoginTarget) parseRegistry() bool {
	if m := acrPattern.FindStringSubmatch(t.Name); m != nil {
		t.Cloud, t.Domain = CloudAzure, m[1]
		return true
	}
	m := ecrPattern.FindStringSubmatch(t.Name)
	if m == nil {
		return false
	}
	t.Cloud, t.Region = CloudAWS, m[2]
	if isDualStack := m[1] == "-"; isDualStack {
		return m[3] == "on.aws" && DomainOf(t.Region) == "amazonaws.com"
	}
	return m[3] == DomainOf(t.Region)
}

func (t *LoginTarget) parseDatabase() bool {
	m := rdsPattern.FindStringSubmatch(t.Name)
	if m == nil {
		return false
	}
	t.Cloud, t.User, t.Address, t.Region = CloudAWS, m[1], m[2], m[3]+m[4]
	_, err := strconv.ParseUint(m[6], 10, 16)
	return err == nil && m[5] == DomainOf(t.Region)
}

// Login is the last link of a chain: it turns its parent's token into a login.
type Login struct {
	// Common is the parent's.
	Common
	Target LoginTarget
	Parent Credential
}

// Cloud implements Credential.
func (c *Login) Cloud() Cloud { return c.Parent.Cloud() }

// AssumedWith implements Credential.
func (c *Login) AssumedWith() Credential { return c.Parent }

func (c *Login) describe(id *brokerv1.Identity) { c.Parent.describe(id) }

// Key implements Credential. Every other field follows from these.
func (c *Login) Key() Key {
	var space [keySpace]byte
	return keyInput(space[:0]).text(string(c.Target.Service)).text(c.Target.Name).digest(c.Parent.Key()).sum()
}
