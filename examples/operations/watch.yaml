# Keeps a copy of each ConfigMap with the label backup=true. The copy stays when the original goes.
apiVersion: ops.crossplane.io/v1alpha1
kind: WatchOperation
metadata:
  name: backup
spec:
  watch:
    apiVersion: v1
    kind: ConfigMap
    namespace: default
    matchLabels:
      backup: "true"
  operationTemplate:
    spec:
      pipeline:
        - step: copy
          functionRef:
            name: function-go-templating
          input:
            apiVersion: gotemplating.fn.crossplane.io/v1beta1
            kind: GoTemplate
            source: Inline
            inline:
              template: |
                {{- range getExtraResources . "ops.crossplane.io/watched-resource" }}
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  namespace: {{ .resource.metadata.namespace | quote }}
                  name: {{ .resource.metadata.name }}-backup
                  annotations:
                    {{ setResourceNameAnnotation "copy" }}
                data: {{ .resource.data | default dict | toJson }}
                {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
  labels:
    backup: "true"
data:
  colour: green
