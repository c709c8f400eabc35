# A Service stands in for the cloud database, so that this runs anywhere.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: database
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1
    kind: XDatabase
  # The composite's connection Secret goes here. The claim's is a copy of it.
  writeConnectionSecretsToNamespace: crossplane-system
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: server
            base:
              apiVersion: v1
              kind: Service
              metadata:
                namespace: crossplane-system
              spec:
                type: ExternalName
            patches:
              - fromFieldPath: spec.region
                toFieldPath: spec.externalName
                transforms:
                  - type: string
                    string:
                      type: Format
                      fmt: postgres.%s.example.org
              - type: ToCompositeFieldPath
                fromFieldPath: spec.externalName
                toFieldPath: status.host
            connectionDetails:
              - name: host
                type: FromFieldPath
                fromFieldPath: spec.externalName
              - name: database
                type: FromFieldPath
                fromFieldPath: metadata.name
            readinessChecks:
              - type: None
