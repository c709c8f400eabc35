{{- $metrics := .Values.metrics }}
{{- $usual := `job="plumbline"` }}

{{- with $metrics.podMonitor }}{{- if .enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
{{ include "plumbline.metadata" (dict "root" $ "name" "plumbline" "labels" .labels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: plumbline, app.kubernetes.io/instance: {{ quote $.Release.Name }}}
  jobLabel: app.kubernetes.io/name
  podTargetLabels: [app.kubernetes.io/component]
  podMetricsEndpoints:
    - {port: metrics, interval: {{ quote .interval }}}
{{- end }}{{- end }}

{{- with $metrics.prometheusRule }}{{- if .enabled }}
{{- $disabled := concat .disabled (ternary list (list "PlumblineRbacManagerDown") $.Values.rbacManager.deploy) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "plumbline.metadata" (dict "root" $ "name" "plumbline" "labels" .labels) }}
spec:
  groups:
    - name: plumbline
      rules:
        {{- range (first ($.Files.Get "monitoring/alerts.yaml" | fromYaml).groups).rules }}
        {{- if not (has .alert $disabled) }}
        {{- set . "expr" (replace $usual $metrics.selector .expr) | list | toYaml | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}{{- end }}

{{- with $metrics.dashboard }}{{- if .enabled }}
{{- $escaped := toRawJson $metrics.selector | trimPrefix `"` | trimSuffix `"` }}
---
apiVersion: v1
kind: ConfigMap
{{ include "plumbline.metadata" (dict "root" $ "name" "plumbline-dashboard" "labels" .labels) }}
data:
  plumbline.json: |
    {{- $.Files.Get "monitoring/dashboard.json" | replace (replace `"` `\"` $usual) $escaped | nindent 4 }}
{{- end }}{{- end }}
