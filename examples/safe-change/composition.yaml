# A Service and ConfigMaps stand in for cloud resources, so that this runs anywhere.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: wiki
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1
    kind: Wiki
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          # Held, by the XRD's default, if this entry is ever removed.
          - name: key
            base:
              apiVersion: v1
              kind: Secret
            readinessChecks:
              - type: None

          - name: database
            base:
              apiVersion: v1
              kind: Service
              metadata:
                annotations:
                  plumbline.dev/ready-when: object.spec.?clusterIP.orValue("") != ""
              spec:
                ports:
                  - port: 5432

          # Created after the database is ready, and deleted before it.
          - name: server
            base:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                annotations:
                  plumbline.dev/depends-on: database
            patches:
              - fromFieldPath: spec.title
                toFieldPath: data.title
            readinessChecks:
              - type: None

          # Outlives the Wiki.
          - name: archive
            base:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                annotations:
                  plumbline.dev/prune: orphan
            readinessChecks:
              - type: None
