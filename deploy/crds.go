// Package deploy holds what is installed in a cluster. Go reads only the CRDs.
package deploy

import "embed"

// CRDs has a YAML file for each kind, in the folder crds.
//
//go:embed crds/*.yaml
var CRDs embed.FS
