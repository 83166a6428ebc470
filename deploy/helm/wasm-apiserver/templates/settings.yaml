# The server follows these files, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "metadata" . | nindent 2 }}
{{- $files := dict }}
{{- range .Values.plugins }}
{{- $file := printf "%s.plugin.yaml" .name }}
{{- if hasKey $files $file }}
{{- fail (printf "plugins has %s twice" .name) }}
{{- end }}
{{- $_ := set $files $file (dict "apiVersion" "wasm-apiserver.io/v1alpha1" "kind" "Plugin" "metadata" (dict "name" .name) "spec" .spec | toJson) }}
{{- end }}
{{- with .Values.pluginTrust }}
{{- $_ := set $files "trust" . }}
{{- end }}
{{- with .Values.pluginTrustedRoot }}
{{- $_ := set $files "trusted_root.json" . }}
{{- end }}
data:
  {{- toYaml $files | nindent 2 }}
