apiVersion: v1
kind: ConfigMap
metadata:
  name: first
  labels:
    team: web
