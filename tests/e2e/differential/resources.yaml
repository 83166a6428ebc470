# The short names that scenarios use: each one's path, and what a body starts from.
w: {path: /apis/test.example.com/v1/namespaces/$NS/widgets, base: {apiVersion: test.example.com/v1, kind: Widget}}
w2: {path: /apis/test.example.com/v2/namespaces/$NS/widgets, base: {apiVersion: test.example.com/v2, kind: Widget}}
g: {path: /apis/test.example.com/v1/gauges, name: $NS, base: {apiVersion: test.example.com/v1, kind: Gauge}}
crd:
  path: /apis/apiextensions.k8s.io/v1/customresourcedefinitions?dryRun=All
  name: xs.example.com
  base: {spec: {group: example.com, scope: Cluster, names: {plural: xs, kind: X}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
ns: {path: /api/v1/namespaces, name: x$NS, base: {apiVersion: v1, kind: Namespace}}
cm: {path: /api/v1/namespaces/$NS/configmaps, base: {apiVersion: v1, kind: ConfigMap}}
secret: {path: /api/v1/namespaces/$NS/secrets, base: {apiVersion: v1, kind: Secret}}
sa: {path: /api/v1/namespaces/$NS/serviceaccounts, base: {apiVersion: v1, kind: ServiceAccount}}
event: {path: /api/v1/namespaces/$NS/events, base: {}}
event2: {path: /apis/events.k8s.io/v1/namespaces/$NS/events, base: {}}
lease: {path: /apis/coordination.k8s.io/v1/namespaces/$NS/leases, base: {}}
role: {path: /apis/rbac.authorization.k8s.io/v1/namespaces/$NS/roles, base: {}}
binding: {path: /apis/rbac.authorization.k8s.io/v1/namespaces/$NS/rolebindings, base: {roleRef: {kind: Role, name: a}}}
hook: {path: /apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations?dryRun=All, base: {}}
mutator: {path: /apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations?dryRun=All, base: {}}
access: {path: /apis/authorization.k8s.io/v1/subjectaccessreviews}
# A CRD that is really installed, and its objects.
xs:
  path: /apis/apiextensions.k8s.io/v1/customresourcedefinitions
  name: xs.$NS.example.com
  base: {spec: {group: $NS.example.com, scope: Cluster, names: {plural: xs, kind: X}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}}
x: {path: /apis/$NS.example.com/v1/xs, base: {apiVersion: $NS.example.com/v1, kind: X}}
# A policy on ConfigMaps called a, and its binding to the scenario's namespace.
policy:
  path: /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies
  name: $NS
  base: {spec: {matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], resourceNames: [a], operations: ["*"]}]}}}
bind:
  path: /apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings
  name: $NS
  base: {spec: {policyName: $NS, validationActions: [Deny], matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}}}}}
