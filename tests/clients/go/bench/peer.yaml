# wardle in kube-apiserver's fastest way: CRDs, CEL rules and a ValidatingAdmissionPolicy.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flunders.wardle.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: wardle.k8s.io
  scope: Namespaced
  names: {plural: flunders, kind: Flunder}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties: {reference: {type: string}, referenceType: {type: string, enum: [Flunder, Fischer]}}
              x-kubernetes-validations: [{rule: "!has(self.referenceType) || has(self.reference)"}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: fischers.wardle.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: wardle.k8s.io
  scope: Cluster
  names: {plural: fischers, kind: Fischer}
  versions:
    - {name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, properties: {disallowedFlunders: {type: array, items: {type: string}}}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: ban}
spec:
  paramKind: {apiVersion: wardle.k8s.io/v1alpha1, kind: Fischer}
  matchConstraints: {resourceRules: [{operations: [CREATE], apiGroups: [wardle.k8s.io], apiVersions: ["*"], resources: [flunders]}]}
  validations: [{expression: "!(object.metadata.name in params.disallowedFlunders)", reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: ban}
spec: {policyName: ban, validationActions: [Deny], paramRef: {selector: {}, parameterNotFoundAction: Allow}}
