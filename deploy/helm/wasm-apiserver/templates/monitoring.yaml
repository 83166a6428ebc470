{{- include "requireDefaults" . -}}
{{- with .Values.serviceMonitor }}
{{- if .enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "metadata" $ | nindent 2 }}
    {{- include "strings" .labels | trim | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "selector" $ | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ .interval }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      tlsConfig: {{ toJson .tlsConfig }}
{{- end }}
{{- end }}
{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "metadata" . | nindent 2 }}
    {{- include "strings" .Values.alerts.labels | trim | nindent 4 }}
spec:
  {{- .Files.Get "alerts.yaml" | replace "job=\"wasm-apiserver\"" (printf "job=%q,namespace=%q" .Release.Name .Release.Namespace) | nindent 2 }}
{{- end }}
