{{- if not .Values.etcd.servers -}}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "metadata" . | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.volume.storageClass }}
  storageClassName: {{ . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.volume.size }}}
{{- end }}
