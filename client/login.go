package client

import "github.com/credbroker/credbroker/api/brokerv1"

// RegistryLogin returns the options that make Token or Watch give a login to an ECR or ACR registry,
// in place of the cloud's token. The token's Reveal().GetLogin() has the user name and the password.
func RegistryLogin(host string) *brokerv1.TokenOptions {
	return &brokerv1.TokenOptions{Login: &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Registry{Registry: host}}}
}

// ClusterLogin is RegistryLogin for an EKS or AKS cluster. The password is the bearer token.
func ClusterLogin(name string) *brokerv1.TokenOptions {
	return &brokerv1.TokenOptions{Login: &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Cluster{Cluster: name}}}
}

// DatabaseLogin is RegistryLogin for an RDS database, given as USER@HOST:PORT.
func DatabaseLogin(database string) *brokerv1.TokenOptions {
	return &brokerv1.TokenOptions{Login: &brokerv1.LoginOptions{Service: &brokerv1.LoginOptions_Database{Database: database}}}
}
