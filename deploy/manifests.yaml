# Made from the Helm chart by scripts/manifests. Set the image, then: kubectl apply -f manifests.yaml
# Deleting the Namespace or the PersistentVolumeClaim deletes every stored object.
apiVersion: v1
kind: Namespace
metadata:
  name: wasm-apiserver
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: wasm-apiserver
  namespace: wasm-apiserver
  labels:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
---
# The server follows these files, so a change needs no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: wasm-apiserver
  namespace: wasm-apiserver
  labels:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
data:
  {}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: wasm-apiserver
  namespace: wasm-apiserver
  labels:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
---
# It owns the APIServices and webhook configurations that the server registers, so they go when it does.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [resourcequotas/status], verbs: [update]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
    verbs: [list, watch]
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
  - {apiGroups: [apiregistration.k8s.io], resources: [apiservices], verbs: [list, watch, create, update, delete]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list, watch, create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [wasm-apiserver.wasm-apiserver.wasm-apiserver.io]
    verbs: [update, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [wasm-apiserver.wasm-apiserver.wasm-apiserver.io], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io}
subjects:
  - {kind: ServiceAccount, name: wasm-apiserver, namespace: wasm-apiserver}
---
# A Plugin is cluster-scoped, so its Events go in the default namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io:events
  namespace: default
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io:authentication
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - {kind: ServiceAccount, name: wasm-apiserver, namespace: wasm-apiserver}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: wasm-apiserver.wasm-apiserver.wasm-apiserver.io:events
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "wasm-apiserver.wasm-apiserver.wasm-apiserver.io:events"}
subjects:
  - {kind: ServiceAccount, name: wasm-apiserver, namespace: wasm-apiserver}
---
apiVersion: v1
kind: Service
metadata:
  name: wasm-apiserver
  namespace: wasm-apiserver
  labels:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
spec:
  selector:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: wasm-apiserver
  namespace: wasm-apiserver
  labels:
    app.kubernetes.io/name: wasm-apiserver
    app.kubernetes.io/instance: wasm-apiserver
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: wasm-apiserver
      app.kubernetes.io/instance: wasm-apiserver
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wasm-apiserver
        app.kubernetes.io/instance: wasm-apiserver
    spec:
      serviceAccountName: wasm-apiserver
      enableServiceLinks: false
      securityContext:
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: wasm-apiserver
          image: "wasm-apiserver:0.1.0"
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop:
              - ALL
            readOnlyRootFilesystem: true
          args:
            - serve
            - --api-service=wasm-apiserver/wasm-apiserver:443
            - --owner-cluster-role=wasm-apiserver.wasm-apiserver.wasm-apiserver.io
            - "--bind-address=0.0.0.0"
            - --secure-port=8443
            - --data-dir=/var/lib/wasm-apiserver
            - --plugin-dir=/etc/wasm-apiserver
          ports:
            - {name: https, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - {name: data, mountPath: /var/lib/wasm-apiserver}
            - {name: settings, mountPath: /etc/wasm-apiserver, readOnly: true}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: "wasm-apiserver"}}
        - {name: settings, configMap: {name: wasm-apiserver}}
