apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: cache
spec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: Cache}
  pipeline:
    - step: store
      functionRef: {name: patch}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: memory
            base: {apiVersion: cloud.example.org/v1, kind: Disk}
            patches:
              - {fromFieldPath: spec.gigabytes, toFieldPath: spec.forProvider.capacity}
