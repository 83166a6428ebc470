apiVersion: db.example.com/v1
kind: Database
metadata:
  name: orders
spec:
  engine: Postgres
  replicas: 2
  storage:
    size: 10Gi
