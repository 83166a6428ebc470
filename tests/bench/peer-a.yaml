# BanFlunder in kube-apiserver's fastest way.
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
