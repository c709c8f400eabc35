{{/* Names are fixed, since a cluster has room for one release. None is a name that Crossplane's chart uses. */}}

{{/* An object's `metadata`. Takes root, name, and optionally clusterWide, labels and annotations. */}}
{{- define "plumbline.metadata" -}}
metadata:
  name: {{ .name | quote }}
  {{- if not .clusterWide }}
  namespace: {{ .root.Release.Namespace | quote }}
  {{- end }}
  labels: {{- include "plumbline.labels" . | nindent 4 }}
  {{- with .annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "plumbline.labels" -}}
{{- $chart := .root.Chart }}
{{- $own := dict
  "app.kubernetes.io/name" "plumbline"
  "app.kubernetes.io/instance" .root.Release.Name
  "app.kubernetes.io/version" $chart.AppVersion
  "app.kubernetes.io/managed-by" .root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $chart.Name $chart.Version | replace "+" "_") }}
{{- merge $own (.labels | default dict) (.root.Values.customLabels | default dict) | toYaml }}
{{- end }}

{{- define "plumbline.serviceAccountName" -}}
{{- $account := .Values.serviceAccount }}
{{- if $account.create }}{{ $account.name | default "plumbline" }}
{{- else }}{{ required "serviceAccount.name is needed when serviceAccount.create is false" $account.name }}
{{- end }}
{{- end }}

{{/* Takes root, name and optionally annotations. */}}
{{- define "plumbline.serviceAccount" }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "plumbline.metadata" . }}
{{- with .root.Values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{/* A role up to its rules. Takes root, name, kind, and optionally `into`: the aggregated roles that it is part of. */}}
{{- define "plumbline.role" }}
{{- $labels := dict }}
{{- range .into }}{{ $_ := set $labels (printf "rbac.crossplane.io/aggregate-to-%s" .) "true" }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}
{{ include "plumbline.metadata" (dict "root" .root "name" .name "clusterWide" (eq .kind "ClusterRole") "labels" $labels) }}
{{- end }}

{{/* The binding of a role to a service account, and that role up to its rules. Takes root, name, kind and account. */}}
{{- define "plumbline.boundRole" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ .kind }}Binding
{{ include "plumbline.metadata" (dict "root" .root "name" .name "clusterWide" (eq .kind "ClusterRole")) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ .kind }}, name: {{ quote .name }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ quote .root.Release.Namespace }}, name: {{ quote .account }}}
{{- include "plumbline.role" . }}
{{- end }}

{{/* The rules for one Lease. Neither a list nor a creation can be limited to a name. */}}
{{- define "plumbline.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, list, watch, create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ . }}]
  verbs: [patch]
{{- end }}

{{/*
Not empty if something other than this release has the cluster-wide RBAC object. Takes root, kind and name.
Without a cluster to ask, as under `helm template`, nothing is taken.
*/}}
{{- define "plumbline.isTaken" -}}
{{- with lookup "rbac.authorization.k8s.io/v1" .kind "" .name }}
{{- if ne (dig "metadata" "labels" "app.kubernetes.io/name" "" .) "plumbline" }}taken{{ end }}
{{- end }}
{{- end }}
