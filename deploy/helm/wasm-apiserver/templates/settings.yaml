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
{{- with dig "source" "pullSecret" dict .spec }}
{{- if and (eq (toString .namespace) $.Release.Namespace) (not (has .name $.Values.pluginPullSecrets)) }}
{{- fail (printf "the server may not read the Secret %s: add it to pluginPullSecrets" .name) }}
{{- end }}
{{- end }}
{{- $_ := set $files $file (dict "apiVersion" "wasm-apiserver.io/v1alpha1" "kind" "Plugin" "metadata" (dict "name" .name) "spec" .spec | toJson) }}
{{- end }}
{{- with .Values.pluginTrust }}
{{- if contains "PRIVATE KEY" . }}
{{- fail "pluginTrust has a private key: give it the public one" }}
{{- else if not (regexMatch "PUBLIC KEY|identities" .) }}
{{- fail "pluginTrust takes the text of public keys or of a policy: for a file, use --set-file" }}
{{- end }}
{{- $_ := set $files "trust" . }}
{{- end }}
{{- with .Values.pluginTrustedRoot }}
{{- $_ := set $files "trusted_root.json" . }}
{{- end }}
data:
  {{- toYaml $files | nindent 2 }}
