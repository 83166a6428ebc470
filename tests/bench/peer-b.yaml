# What kube-apiserver needs to match our features: a second version, and webhooks to convert, default and ban.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: flunders.wardle.k8s.io, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: wardle.k8s.io
  scope: Namespaced
  names: {plural: flunders, kind: Flunder}
  conversion:
    strategy: Webhook
    webhook: {conversionReviewVersions: [v1], clientConfig: {url: "HOOKS/convert", caBundle: BUNDLE}}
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
    - name: v1beta1
      served: true
      storage: false
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                flunderReference: {type: string}
                fischerReference: {type: string}
                referenceType: {type: string, enum: [Flunder, Fischer]}
              x-kubernetes-validations:
                - rule: has(self.flunderReference) == (self.?referenceType.orValue('') == 'Flunder')
                - rule: has(self.fischerReference) == (self.?referenceType.orValue('') == 'Fischer')
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: default}
webhooks:
  - name: default.wardle.k8s.io
    sideEffects: None
    admissionReviewVersions: [v1]
    matchPolicy: Exact
    clientConfig: {url: "HOOKS/default", caBundle: BUNDLE}
    rules: [{operations: [CREATE, UPDATE], apiGroups: [wardle.k8s.io], apiVersions: [v1alpha1], resources: [flunders]}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: ban}
webhooks:
  - name: ban.wardle.k8s.io
    sideEffects: None
    admissionReviewVersions: [v1]
    clientConfig: {url: "HOOKS/ban", caBundle: BUNDLE}
    rules: [{operations: [CREATE], apiGroups: [wardle.k8s.io], apiVersions: ["*"], resources: [flunders]}]
