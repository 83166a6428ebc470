# No image is published. Make one with `make image`, push it, and name it here.
image:
  repository: wasm-apiserver
  tag: "" # By default, the chart's appVersion.
  digest: "" # sha256:HEX. It takes the place of the tag.
  pullPolicy: ""
  pullSecrets: []

# More than one needs etcd.
replicas: 1

# The embedded store's volume. It is kept when the release is uninstalled.
volume:
  size: 10Gi
  storageClass: "" # By default, the cluster's. "-" asks for a volume with no class.
  existingClaim: "" # A PersistentVolumeClaim to use, in place of a new one.

# With servers, objects go into etcd, and there is no volume.
etcd:
  servers: []
  prefix: /wasm-apiserver
  # A Secret with ca.crt, tls.crt and tls.key.
  tlsSecret: ""

# Plugins that the server installs, upgrades and removes as this list changes. `spec` is a Plugin's.
#   - name: wardle
#     spec: {source: {url: "oci://registry.example.com/wardle:1"}}
plugins: []

# Run only signed plugins: the text of a --plugin-trust file, which is PEM public keys or a policy.
pluginTrust: ""
# For keyless signatures, Sigstore's trust root. The policy names it as `trustedRoot: trusted_root.json`.
pluginTrustedRoot: ""

# The cluster's resources that plugins may be granted, such as [{apiGroups: [""], resources: [configmaps]}].
# Namespaces are always readable.
readable: []

# Secrets in this namespace that a Plugin may name as its pullSecret.
pluginPullSecrets: []

bindAddress: 0.0.0.0
# kube-apiserver connects straight to this port, so any firewall between them must allow it.
port: 8443
servicePort: 443

# More flags for `wasm-apiserver serve`, and the files and variables that they need.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
env: []

# Compiling a Python or JavaScript plugin takes about 1 GiB for a few seconds, so leave room in any limit.
resources:
  requests: {cpu: 100m, memory: 128Mi}
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}

# Set a key to null to leave it out, as OpenShift needs for the three ids.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# Lets only these peers reach the server. They must include kube-apiserver, which is usually an ipBlock, and Prometheus.
networkPolicy:
  enabled: false
  from: []

# These two need the Prometheus Operator. Prometheus' account must be allowed to get the path /metrics.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
  # The server makes its own CA, which Prometheus does not know.
  tlsConfig: {insecureSkipVerify: true}
alerts:
  enabled: false
  labels: {}

# A CronJob that writes backups to a volume of yours. They hold the server's keys.
backup:
  enabled: false
  existingClaim: ""
  schedule: "17 3 * * *"
  keep: 7
