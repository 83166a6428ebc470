# Lets every user list their projects, and make new ones.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: projects
rules:
  - apiGroups: [projects.example.com]
    resources: [projects]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: projects
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: projects}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
