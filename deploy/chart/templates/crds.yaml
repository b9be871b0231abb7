{{- /*
`helm install` first applies crds/, a link to deploy/crds. With templateCRDs, this prints the same files, but only if
lookup finds no cluster. If the CRDs were part of a release, uninstalling it would delete them and every object of their kinds.
*/}}
{{- if not (.Files.Glob "crds/*.yaml") }}
{{- fail "the chart has no CRDs: crds must be a symbolic link to ../crds, as it is in the repository" }}
{{- end }}
{{- if and .Values.templateCRDs (not (lookup "v1" "Namespace" "" "kube-system")) }}
{{- range append (values .Subcharts) . }}
{{- range .Files.Glob "crds/*.yaml" }}
{{ toString . }}
{{- end }}
{{- end }}
{{- end }}
