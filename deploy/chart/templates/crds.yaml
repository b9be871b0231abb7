{{- /*
`helm install` applies crds/, a link to deploy/crds, before anything else, as the
reconciler's CallerGrant needs. `helm template` leaves that folder out, so it is
printed here, but only where lookup finds no cluster: as part of a release, the
CRDs and every object of their kinds would be deleted with it.
*/}}
{{- $crds := .Files.Glob "crds/*.yaml" }}
{{- if not $crds }}
{{- fail "the chart has no CRDs: crds must be a symbolic link to ../crds, as it is in the repository" }}
{{- end }}
{{- if and .Values.templateCRDs (not (lookup "v1" "Namespace" "" "kube-system")) }}
{{- range $path, $_ := $crds }}
{{ $.Files.Get $path }}
{{- end }}
{{- end }}
