# Each ClusterRole, the groups that it is bound to, and the role that it is aggregated into.
# One with no rules is filled by aggregation.
cluster-admin:
  groups: [system:masters]
  rules:
    - {verbs: ["*"], apiGroups: ["*"], resources: ["*"]}
    - {verbs: ["*"], nonResourceURLs: ["*"]}
admin: {}
edit: {partOf: admin}
view: {partOf: edit}
system:aggregate-to-admin:
  partOf: admin
  rules:
    - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [localsubjectaccessreviews]}
    - verbs: &all [create, delete, deletecollection, get, list, patch, update, watch]
      apiGroups: [rbac.authorization.k8s.io]
      resources: [rolebindings, roles]
system:aggregate-to-edit:
  partOf: edit
  rules:
    - {verbs: *all, apiGroups: [""], resources: [configmaps, events, secrets, serviceaccounts]}
    - {verbs: *all, apiGroups: [coordination.k8s.io], resources: [leases]}
    - {verbs: *all, apiGroups: [events.k8s.io], resources: [events]}
    - {verbs: [impersonate], apiGroups: [""], resources: [serviceaccounts]}
    - {verbs: [create], apiGroups: [""], resources: [serviceaccounts/token]}
    # The workloads plugin serves the rest.
    - verbs: *all
      apiGroups: [""]
      resources: [persistentvolumeclaims, pods, pods/attach, pods/exec, pods/portforward, pods/proxy, replicationcontrollers,
        replicationcontrollers/scale, services]
    - {verbs: [create], apiGroups: [""], resources: [pods/eviction]}
    - verbs: *all
      apiGroups: [apps]
      resources: [daemonsets, deployments, deployments/scale, replicasets, replicasets/scale, statefulsets, statefulsets/scale]
    - {verbs: *all, apiGroups: [autoscaling], resources: [horizontalpodautoscalers]}
    - {verbs: *all, apiGroups: [batch], resources: [cronjobs, jobs]}
    - {verbs: *all, apiGroups: [networking.k8s.io], resources: [ingresses, networkpolicies]}
    - {verbs: *all, apiGroups: [policy], resources: [poddisruptionbudgets]}
    - {verbs: *all, apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaimtemplates]}
system:aggregate-to-view:
  partOf: view
  rules:
    - {verbs: [get, list, watch], apiGroups: [""], resources: [configmaps, events, namespaces, namespaces/status, serviceaccounts]}
    - {verbs: &read [get, list, watch], apiGroups: [events.k8s.io], resources: [events]}
    # The workloads plugin serves the rest.
    - verbs: *read
      apiGroups: [""]
      resources: [endpoints, limitranges, persistentvolumeclaims, persistentvolumeclaims/status, pods, pods/log, pods/status,
        replicationcontrollers, replicationcontrollers/scale, replicationcontrollers/status, services, services/status]
    - verbs: *read
      apiGroups: [apps]
      resources: [controllerrevisions, daemonsets, daemonsets/status, deployments, deployments/scale, deployments/status,
        replicasets, replicasets/scale, replicasets/status, statefulsets, statefulsets/scale, statefulsets/status]
    - {verbs: *read, apiGroups: [autoscaling], resources: [horizontalpodautoscalers, horizontalpodautoscalers/status]}
    - {verbs: *read, apiGroups: [batch], resources: [cronjobs, cronjobs/status, jobs, jobs/status]}
    - {verbs: *read, apiGroups: [discovery.k8s.io], resources: [endpointslices]}
    - {verbs: *read, apiGroups: [networking.k8s.io], resources: [ingresses, ingresses/status, networkpolicies]}
    - {verbs: *read, apiGroups: [policy], resources: [poddisruptionbudgets, poddisruptionbudgets/status]}
    - {verbs: *read, apiGroups: [resource.k8s.io], resources: [resourceclaims, resourceclaims/status, resourceclaimtemplates]}
system:public-info-viewer:
  groups: [system:authenticated, system:unauthenticated]
  rules:
    - {verbs: [get], nonResourceURLs: [/healthz, /livez, /readyz, /version, /version/]}
system:discovery:
  groups: [system:authenticated]
  rules:
    - {verbs: [get], nonResourceURLs: [/api, /api/*, /apis, /apis/*, /openapi, /openapi/*]}
system:basic-user:
  groups: [system:authenticated]
  rules:
    - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [selfsubjectaccessreviews, selfsubjectrulesreviews]}
    - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [selfsubjectreviews]}
system:monitoring:
  groups: [system:monitoring]
  rules:
    - {verbs: [get], nonResourceURLs: [/healthz/*, /livez/*, /readyz/*, /metrics]}
system:service-account-issuer-discovery:
  groups: [system:serviceaccounts]
  rules:
    - {verbs: [get], nonResourceURLs: [/.well-known/openid-configuration, /openid/v1/jwks]}
system:auth-delegator:
  rules:
    - {verbs: [create], apiGroups: [authentication.k8s.io], resources: [tokenreviews]}
    - {verbs: [create], apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews]}
