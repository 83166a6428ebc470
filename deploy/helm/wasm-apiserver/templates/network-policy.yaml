{{- include "requireDefaults" . -}}
{{- if .Values.networkPolicy.enabled -}}
{{- if not .Values.networkPolicy.from }}
{{- fail "networkPolicy.from must name kube-apiserver's addresses: an empty list would let everyone in" }}
{{- end -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from:
        # Replicas forward requests to each other.
        - podSelector:
            matchLabels:
              {{- include "selector" . | nindent 14 }}
        {{- toYaml .Values.networkPolicy.from | nindent 8 }}
{{- end }}
