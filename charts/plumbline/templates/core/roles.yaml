{{- $account := include "plumbline.serviceAccountName" . }}
{{- if .Values.serviceAccount.create }}
{{- include "plumbline.serviceAccount" (dict "root" . "name" $account "annotations" .Values.serviceAccount.customAnnotations) }}
{{- end }}

{{- include "plumbline.boundRole" (dict "root" . "kind" "ClusterRole" "name" "plumbline" "account" $account) }}
# Composites, claims and managed resources, from the RBAC manager, and whatever else Compositions are let make.
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.crossplane.io/aggregate-to-crossplane: "true"}

{{- /* Bound directly: with the label, these would add to the rights of a Crossplane in the same cluster. */}}
{{- include "plumbline.boundRole" (dict "root" . "kind" "ClusterRole" "name" "plumbline:system" "account" $account) }}
rules:
  - apiGroups:
      - apiextensions.crossplane.io
      - ops.crossplane.io
      - pkg.crossplane.io
      - protection.crossplane.io
      # The built-in provider-kubernetes has no revision from which the RBAC manager could learn of these.
      - kubernetes.crossplane.io
      - kubernetes.m.crossplane.io
    resources: ["*"]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch, create, update, patch, delete]
  # The webhook of Usages, and those in providers' packages.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, patch, delete]
  # Connection details go to any namespace, and credentials come from any.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, patch, delete]
  # Packages run in Plumbline's namespace, but a watch is shared and spans all.
  - apiGroups: [""]
    resources: [services, serviceaccounts]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  # An ordered deletion must know when its namespace is closing.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]

{{- include "plumbline.boundRole" (dict "root" . "kind" "Role" "name" "plumbline" "account" $account) }}
rules:
  # What packages run on.
  - apiGroups: [""]
    resources: [secrets, services, serviceaccounts]
    verbs: [create, update, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch]
  # It stands by until Crossplane's have ended.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [serviceaccounts]
    resourceNames: [{{ quote .Values.providerKubernetes.serviceAccountName }}]
    verbs: [impersonate]

{{- if .Values.rbac.composeCommonKinds }}
{{- include "plumbline.boundRole" (dict "root" . "kind" "ClusterRole" "name" "plumbline:common-kinds" "account" $account) }}
rules:
  - apiGroups: [""]
    resources: [configmaps, services, serviceaccounts]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch, create, patch, delete]
{{- end }}
