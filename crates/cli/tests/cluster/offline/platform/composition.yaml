apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: app
spec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: App}
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef: {name: patch}
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: disk
            base:
              apiVersion: cloud.example.org/v1
              kind: Disk
              spec: {forProvider: {zone: a}}
            patches:
              - fromFieldPath: spec.size
                toFieldPath: spec.forProvider.capacity
              - type: ToCompositeFieldPath
                fromFieldPath: status.address
                toFieldPath: status.url
          - name: cache
            base:
              apiVersion: example.org/v1
              kind: Cache
              metadata:
                annotations:
                  plumbline.dev/depends-on: disk
              spec: {}
