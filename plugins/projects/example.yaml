apiVersion: projects.example.com/v1
kind: Project
metadata:
  name: website
spec:
  displayName: Our website
