# What this platform uses of it.
apiVersion: apiextensions.crossplane.io/v1alpha1
kind: ManagedResourceActivationPolicy
metadata:
  name: storage
spec:
  activate:
    - "*.storage.example.org"
---
apiVersion: storage.example.org/v1
kind: Bucket
metadata:
  name: photos
