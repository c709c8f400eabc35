apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: apps.example.org
spec:
  group: example.org
  names: {kind: App, plural: apps}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [region]
              x-kubernetes-validations:
                - {rule: self.size <= 9 || self.region == 'us', message: only us has room}
              properties:
                region: {type: string, enum: [eu, us]}
                size: {type: integer, default: 1}
                cacheName: {type: string}
            status:
              type: object
              properties:
                url: {type: string}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: caches.example.org
spec:
  group: example.org
  names: {kind: Cache, plural: caches}
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                gigabytes: {type: integer, default: 2}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: disks.cloud.example.org
spec:
  group: cloud.example.org
  scope: Namespaced
  names: {kind: Disk, plural: disks}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              properties:
                forProvider:
                  type: object
                  properties:
                    zone: {type: string}
                    capacity: {type: integer, maximum: 20}
            status:
              type: object
              properties:
                address: {type: string}
