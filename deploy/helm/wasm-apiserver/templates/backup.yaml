{{- include "requireDefaults" . -}}
{{- if .Values.backup.enabled -}}
{{- $name := printf "%s-backup" .Release.Name -}}
{{- $role := printf "%s:backup" (include "qualifiedName" .) -}}
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $role }}
rules:
  - {apiGroups: [wasm-apiserver.io], resources: [backups], verbs: [watch]}
  - {apiGroups: [backup.wasm-apiserver.io], resources: [serverarchives], verbs: [backup]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $role }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "{{ $role }}"}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: {{ $name }}, namespace: {{ .Release.Namespace }}}
spec:
  schedule: {{ quote .Values.backup.schedule }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: OnFailure
          {{- include "pod" . | nindent 10 }}
          containers:
            - name: backup
              {{- include "container" . | nindent 14 }}
              args: [backup, /backups, --keep={{ int .Values.backup.keep }}, --in-cluster]
              resources:
                requests: {cpu: 50m, memory: 32Mi}
              volumeMounts:
                - {name: backups, mountPath: /backups}
          volumes:
            - name: backups
              persistentVolumeClaim:
                claimName: {{ required "backup.existingClaim must name the volume for the backups" .Values.backup.existingClaim | quote }}
{{- end }}
