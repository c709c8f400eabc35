apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: patch
spec:
  package: registry.invalid/crossplane-contrib/function-patch-and-transform:v0.10.8
