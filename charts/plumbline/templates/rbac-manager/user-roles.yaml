{{- /* The roles that people are bound to. The RBAC manager adds the kinds of each XRD and provider to them. */}}
{{- if and .Values.rbacManager.deploy (not .Values.rbacManager.skipAggregatedClusterRoles) }}

{{- /* Bindings know them by Crossplane's names. While its release has one, that one takes in the same rules. */}}
{{- range $level := list "admin" "edit" "view" "browse" }}
{{- $role := dict "root" $ "kind" "ClusterRole" "name" (print "crossplane-" $level) }}
{{- if not (include "plumbline.isTaken" $role) }}
{{- include "plumbline.role" $role }}
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.crossplane.io/aggregate-to-{{ $level }}: "true"}
{{- end }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "plumbline.metadata" (dict "root" . "name" "plumbline-admin" "clusterWide" true) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crossplane-admin}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "crossplane:masters"}

{{- $groups := list "apiextensions.crossplane.io" "ops.crossplane.io" "pkg.crossplane.io" "protection.crossplane.io"
  "kubernetes.crossplane.io" "kubernetes.m.crossplane.io" }}
{{- include "plumbline.role" (dict "root" . "kind" "ClusterRole" "name" "plumbline:aggregate-to-browse" "into" (list "browse")) }}
rules:
  - {apiGroups: [apiextensions.crossplane.io], resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [get, list, watch]}

{{- include "plumbline.role" (dict "root" . "kind" "ClusterRole" "name" "plumbline:aggregate-to-view" "into" (list "view" "edit" "admin")) }}
rules:
  - {apiGroups: {{ toJson $groups }}, resources: ["*"], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, namespaces], verbs: [get, list, watch]}

{{- include "plumbline.role" (dict "root" . "kind" "ClusterRole" "name" "plumbline:aggregate-to-edit" "into" (list "edit" "admin")) }}
rules:
  - {apiGroups: {{ toJson $groups }}, resources: ["*"], verbs: ["*"]}
  - {apiGroups: [""], resources: [secrets], verbs: ["*"]}

{{- include "plumbline.role" (dict "root" . "kind" "ClusterRole" "name" "plumbline:aggregate-to-admin" "into" (list "admin")) }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: ["*"]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list, watch]}
  # Enough to share these roles with others.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, roles], verbs: [get, list, watch]}
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings, rolebindings], verbs: ["*"]}
{{- end }}
