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

{{/* A map's entries, with each value as a string. */}}
{{- define "strings" -}}
{{- range $key, $value := . }}
{{ quote $key }}: {{ $value | toString | quote }}
{{- end }}
{{- end }}

{{/* What the server's container and the backup's have in common. */}}
{{- define "container" -}}
{{- $image := .Values.image -}}
image: "{{ $image.repository }}{{ if $image.digest }}@{{ $image.digest }}{{ else }}:{{ $image.tag | default .Chart.AppVersion }}{{ end }}"
{{- with $image.pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- with .Values.securityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What their pods have in common. */}}
{{- define "pod" -}}
enableServiceLinks: false
{{- with .Values.podSecurityContext }}
securityContext:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector:
  {{- include "strings" . | trim | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- end }}

{{/* With --reuse-values, Helm leaves out the defaults that this chart has gained, the security contexts among them. */}}
{{- define "requireDefaults" -}}
{{- if not (hasKey .Values "backup") }}
{{- fail "this chart has new values: upgrade with --reset-then-reuse-values in place of --reuse-values" }}
{{- end }}
{{- end }}
