{{/*
A Deployment with its PodDisruptionBudget. It takes:
  root, name, account, program, args, replicas
  identity    the labels that tell its pods from the release's others
  placement   the values that hold its nodeSelector, tolerations, affinity and topologySpreadConstraints
  ports       numbers by name, with metrics and readyz among them
  resources, securityContext, podSecurityContext, env
and optionally strategy, history, envFrom, volumes, mounts, sidecars, hostNetwork and dnsPolicy.
*/}}
{{- define "plumbline.workload" }}
{{- $values := .root.Values }}
{{- $selector := merge (dict "app.kubernetes.io/name" "plumbline" "app.kubernetes.io/instance" .root.Release.Name) .identity }}
{{- $scraping := dict "prometheus.io/scrape" "true" "prometheus.io/path" "/metrics" "prometheus.io/port" (toString .ports.metrics) }}
{{- $object := dict "root" .root "name" .name "labels" .identity }}
{{- if and (gt (int .replicas) 1) $values.podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "plumbline.metadata" $object }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
{{ include "plumbline.metadata" (merge (dict "annotations" $values.customAnnotations) $object) }}
spec:
  replicas: {{ .replicas }}
  {{- if not (kindIs "invalid" .history) }}
  revisionHistoryLimit: {{ .history }}
  {{- end }}
  strategy:
    type: {{ .strategy | default "RollingUpdate" }}
  selector:
    matchLabels: {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      labels: {{- include "plumbline.labels" $object | nindent 8 }}
      {{- with merge dict $values.customAnnotations (ternary $scraping dict $values.metrics.enabled) }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec: {{- include "plumbline.pod" (merge (dict "selector" $selector) .) | nindent 6 }}
{{- end }}

{{- define "plumbline.pod" -}}
{{- $values := .root.Values }}
{{- $spread := dict "maxSkew" 1 "topologyKey" "kubernetes.io/hostname" "whenUnsatisfiable" "ScheduleAnyway" "labelSelector" (dict "matchLabels" .selector) }}
{{- $optional := dict
  "affinity" .placement.affinity
  "dnsPolicy" (.dnsPolicy | default (and .hostNetwork "ClusterFirstWithHostNet"))
  "hostNetwork" .hostNetwork
  "nodeSelector" .placement.nodeSelector
  "priorityClassName" $values.priorityClassName
  "runtimeClassName" $values.runtimeClassName
  "securityContext" .podSecurityContext
  "tolerations" .placement.tolerations
  "topologySpreadConstraints" (.placement.topologySpreadConstraints | default (list $spread)) -}}
serviceAccountName: {{ quote .account }}
{{- /* A Service named `metrics` or `webhook` would otherwise set METRICS_PORT or WEBHOOK_PORT. */}}
enableServiceLinks: false
{{- range $field, $value := $optional }}
{{- if $value }}
{{ dict $field $value | toYaml }}
{{- end }}
{{- end }}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
containers:
  - {{ include "plumbline.container" . | indent 4 | trim }}
  {{- with .sidecars }}
  {{- tpl (toYaml .) $.root | nindent 2 }}
  {{- end }}
{{- with .volumes }}
volumes: {{- tpl (toYaml .) $.root | nindent 2 }}
{{- end }}
{{- end }}

{{- define "plumbline.container" -}}
{{- $image := .root.Values.image }}
{{- $tag := $image.tag | default (printf "v%s" .root.Chart.AppVersion) -}}
name: plumbline
image: {{ ternary $image.repository (printf "%s:%s" $image.repository $tag) $image.ignoreTag | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
command: [{{ .program }}]
args: {{- toYaml .args | nindent 2 }}
{{- with .env }}
env:
  {{- range $name, $value := . }}
  - name: {{ replace "." "_" $name | quote }}
    value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
  {{- end }}
{{- end }}
{{- with .envFrom }}
envFrom: [{secretRef: {name: {{ quote . }}}}]
{{- end }}
ports:
  {{- range $name, $number := .ports }}
  - {name: {{ $name }}, containerPort: {{ $number }}}
  {{- end }}
{{- /* /healthz answers from the first moment, and /readyz once the process works or stands by. */}}
livenessProbe:
  httpGet: {path: /healthz, port: readyz}
  timeoutSeconds: 5
  failureThreshold: 6
readinessProbe:
  httpGet: {path: /readyz, port: readyz}
  periodSeconds: 3
  timeoutSeconds: 3
resources: {{- .resources | default dict | toYaml | nindent 2 }}
securityContext: {{- .securityContext | default dict | toYaml | nindent 2 }}
terminationMessagePolicy: FallbackToLogsOnError
{{- with .mounts }}
volumeMounts: {{- tpl (toYaml .) $.root | nindent 2 }}
{{- end }}
{{- end }}
