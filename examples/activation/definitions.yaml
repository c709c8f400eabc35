# What a provider offers. Neither kind is served until it is activated.
apiVersion: apiextensions.crossplane.io/v1alpha1
kind: ManagedResourceDefinition
metadata:
  name: buckets.storage.example.org
spec:
  group: storage.example.org
  names:
    kind: Bucket
    plural: buckets
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
---
apiVersion: apiextensions.crossplane.io/v1alpha1
kind: ManagedResourceDefinition
metadata:
  name: queues.messaging.example.org
spec:
  group: messaging.example.org
  names:
    kind: Queue
    plural: queues
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
