apiVersion: v1
kind: Service
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "selector" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.servicePort }}, targetPort: https}
