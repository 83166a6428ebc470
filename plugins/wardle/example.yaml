apiVersion: wardle.k8s.io/v1alpha1
kind: Fischer
metadata:
  name: strict
disallowedFlunders: [banned]
---
apiVersion: wardle.k8s.io/v1alpha1
kind: Flunder
metadata:
  name: first
spec:
  reference: second
