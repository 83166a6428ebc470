apiVersion: apps.example.com/v1
kind: WebApp
metadata:
  name: hello
spec:
  image: nginx:1.29
  replicas: 2
  port: 80
