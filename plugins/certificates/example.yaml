apiVersion: certificates.example.com/v1
kind: Signer
metadata:
  name: internal
spec:
  domain: corp.example
---
apiVersion: certificates.example.com/v1
kind: CertificateRequest
metadata:
  name: web
spec:
  signer: internal
  dnsNames: [web.corp.example]
