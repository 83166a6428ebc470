apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {tier: web}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  annotations:
    replicator.example.com/to: tier=web
data:
  colour: blue
