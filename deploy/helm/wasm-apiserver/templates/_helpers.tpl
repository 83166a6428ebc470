{{- define "selector" -}}
app.kubernetes.io/name: wasm-apiserver
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "metadata" -}}
name: {{ .Release.Name }}
namespace: {{ .Release.Namespace }}
labels:
  {{- include "selector" . | nindent 2 }}
{{- end }}

{{/* For objects outside the release's namespace. */}}
{{- define "qualifiedName" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.wasm-apiserver.io
{{- end }}

{{- define "subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}, namespace: {{ .Release.Namespace }}}
{{- end }}
