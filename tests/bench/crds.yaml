# wardle as CRDs with CEL rules.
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
