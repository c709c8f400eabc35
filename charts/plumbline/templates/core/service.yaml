{{- if .Values.webhooks.enabled }}
apiVersion: v1
kind: Service
{{ include "plumbline.metadata" (dict "root" . "name" "plumbline-webhooks" "annotations" .Values.service.customAnnotations) }}
spec:
  selector:
    app.kubernetes.io/name: plumbline
    app.kubernetes.io/instance: {{ quote .Release.Name }}
    app.kubernetes.io/component: core
  ports:
    - {name: webhooks, port: 9443, targetPort: webhooks}
{{- end }}
