apiVersion: PLUGIN-NAME.example.com/v1
kind: Site
metadata:
  name: first
spec:
  title: Hello
