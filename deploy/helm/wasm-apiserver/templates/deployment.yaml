{{- $etcd := .Values.etcd -}}
{{- if and (gt (int .Values.replicas) 1) (not $etcd.servers) }}
{{- fail "more than one replica needs etcd.servers: the embedded store is for one" }}
{{- end }}
{{- if and $etcd.tlsSecret (not $etcd.servers) }}
{{- fail "etcd.tlsSecret needs etcd.servers" }}
{{- end }}
{{- if and $etcd.servers .Values.volume.existingClaim }}
{{- fail "volume.existingClaim is for the embedded store, so it cannot go with etcd.servers" }}
{{- end }}
{{- if and .Values.pluginTrustedRoot (not .Values.pluginTrust) }}
{{- fail "pluginTrustedRoot needs pluginTrust" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if $etcd.servers }}
    rollingUpdate: {maxUnavailable: 0}
    {{- else }}
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "selector" . | nindent 8 }}
        {{- with omit .Values.podLabels "app.kubernetes.io/name" "app.kubernetes.io/instance" }}
        {{- include "strings" . | trim | nindent 8 }}
        {{- end }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "strings" . | trim | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}
      {{- include "pod" . | nindent 6 }}
      containers:
        - name: wasm-apiserver
          {{- include "container" . | nindent 10 }}
          args:
            - serve
            - --api-service={{ .Release.Namespace }}/{{ .Release.Name }}:{{ .Values.servicePort }}
            - --owner-cluster-role={{ include "qualifiedName" . }}
            - "--bind-address={{ .Values.bindAddress }}"
            - --secure-port={{ .Values.port }}
            - --data-dir=/var/lib/wasm-apiserver
            {{- if not (.Values.extraArgs | join " " | contains "--plugin-dir") }}
            - --plugin-dir=/etc/wasm-apiserver
            {{- else if .Values.plugins }}
            {{- fail "plugins cannot go with --plugin-dir in extraArgs" }}
            {{- end }}
            {{- if .Values.pluginTrust }}
            - --plugin-trust=/etc/wasm-apiserver/trust
            {{- end }}
            {{- if $etcd.servers }}
            - --etcd-servers={{ join "," $etcd.servers }}
            - --etcd-prefix={{ $etcd.prefix }}
            - --shutdown-delay-duration=5s
            {{- end }}
            {{- if $etcd.tlsSecret }}
            - --etcd-cafile=/etc/etcd/ca.crt
            - --etcd-certfile=/etc/etcd/tls.crt
            - --etcd-keyfile=/etc/etcd/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- with .Values.env }}
          env:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/wasm-apiserver}
            - {name: settings, mountPath: /etc/wasm-apiserver, readOnly: true}
            {{- if $etcd.tlsSecret }}
            - {name: etcd, mountPath: /etc/etcd, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- if $etcd.servers }}
        - {name: data, emptyDir: {}}
        {{- else }}
        - {name: data, persistentVolumeClaim: {claimName: {{ .Values.volume.existingClaim | default .Release.Name | quote }}}}
        {{- end }}
        - {name: settings, configMap: {name: {{ .Release.Name }}}}
        {{- with $etcd.tlsSecret }}
        - {name: etcd, secret: {secretName: {{ . }}}}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "selector" . | nindent 14 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
