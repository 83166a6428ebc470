# Refused while the Fischer in ../wardle/example.yaml exists.
apiVersion: wardle.k8s.io/v1beta1
kind: Flunder
metadata:
  name: banned
