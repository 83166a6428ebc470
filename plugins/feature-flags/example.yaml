apiVersion: flags.example.com/v1
kind: Flag
metadata:
  name: dark-mode
spec:
  percent: 25
  users: [alice]
