# Creates a password once. A Composition would make a new one on every run.
apiVersion: ops.crossplane.io/v1alpha1
kind: Operation
metadata:
  name: first-password
spec:
  pipeline:
    - step: generate
      functionRef:
        name: function-go-templating
      input:
        apiVersion: gotemplating.fn.crossplane.io/v1beta1
        kind: GoTemplate
        source: Inline
        inline:
          template: |
            apiVersion: v1
            kind: Secret
            metadata:
              namespace: default
              name: admin
              annotations:
                {{ setResourceNameAnnotation "password" }}
            stringData:
              password: {{ randAlphaNum 32 | quote }}
