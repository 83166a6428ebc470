{{- $etcd := .Values.etcd -}}
{{- if and (gt (int .Values.replicas) 1) (not $etcd.servers) }}
{{- fail "more than one replica needs etcd.servers: the embedded store is for one" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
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
    spec:
      serviceAccountName: {{ .Release.Name }}
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: wasm-apiserver
          image: {{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
          args:
            - serve
            - --api-service={{ .Release.Namespace }}/{{ .Release.Name }}:{{ .Values.servicePort }}
            - --owner-cluster-role={{ include "qualifiedName" . }}
            - "--bind-address={{ .Values.bindAddress }}"
            - --secure-port={{ .Values.port }}
            - --data-dir=/var/lib/wasm-apiserver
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
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/wasm-apiserver}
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
        - {name: data, persistentVolumeClaim: {claimName: {{ .Release.Name }}}}
        {{- end }}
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
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ . }}
        {{- end }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ . }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector: {{ toJson . }}
      {{- end }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
