# Writes the time into a ConfigMap each minute.
apiVersion: ops.crossplane.io/v1alpha1
kind: CronOperation
metadata:
  name: heartbeat
spec:
  schedule: "* * * * *"
  concurrencyPolicy: Forbid
  operationTemplate:
    spec:
      pipeline:
        - step: beat
          functionRef:
            name: function-go-templating
          input:
            apiVersion: gotemplating.fn.crossplane.io/v1beta1
            kind: GoTemplate
            source: Inline
            inline:
              template: |
                apiVersion: v1
                kind: ConfigMap
                metadata:
                  namespace: default
                  name: heartbeat
                  annotations:
                    {{ setResourceNameAnnotation "heartbeat" }}
                data:
                  at: {{ now | date "2006-01-02T15:04:05Z07:00" | quote }}
