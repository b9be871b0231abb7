// Package deploy holds what is installed in a cluster. Go reads only the CRDs and the sidecar.
package deploy

import "embed"

// CRDs has a YAML file for each kind, in the folder crds.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// Sidecar defines what the label credbroker.dev/inject adds to a pod.
//
//go:embed chart/files/sidecar.yaml
var Sidecar string
