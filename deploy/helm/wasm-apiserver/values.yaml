# No image is published. Build deploy/Dockerfile, push it, and name it here.
image:
  repository: wasm-apiserver
  tag: "" # By default, the chart's appVersion.
  pullSecrets: []

# More than one needs etcd.
replicas: 1

# The embedded store's volume. It is kept when the release is uninstalled.
volume:
  size: 10Gi
  storageClass: ""

# With servers, objects go into etcd, and there is no volume.
etcd:
  servers: []
  prefix: /wasm-apiserver
  # A Secret with ca.crt, tls.crt and tls.key.
  tlsSecret: ""

# The cluster's resources that plugins may be granted, such as [{apiGroups: [""], resources: [configmaps]}].
# Namespaces are always readable.
readable: []

# Secrets in this namespace that a Plugin may name as its pullSecret.
pluginPullSecrets: []

bindAddress: 0.0.0.0
# kube-apiserver connects straight to this port, so any firewall between them must allow it.
port: 8443
servicePort: 443

# More flags for `wasm-apiserver serve`, and the files that they need.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []

# Compiling a Python or JavaScript plugin takes about 1 GiB for a few seconds, so leave room in any limit.
resources:
  requests: {cpu: 100m, memory: 128Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
