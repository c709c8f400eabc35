{{- $manager := .Values.rbacManager }}
{{- if $manager.deploy }}
{{- $name := "plumbline-rbac-manager" }}
{{- include "plumbline.serviceAccount" (dict "root" . "name" $name) }}

{{- include "plumbline.boundRole" (dict "root" . "kind" "ClusterRole" "name" $name "account" $name) }}
rules:
  # It grants rights that it does not have, which is why it has an account of its own.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    verbs: [get, list, watch, create, patch, escalate, bind]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apiextensions.crossplane.io]
    resources: [compositeresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [pkg.crossplane.io]
    resources: [providerrevisions]
    verbs: [get, list, watch]
  # Some clusters demand these of whoever writes an owner reference that blocks deletion.
  - apiGroups: [apiextensions.crossplane.io, pkg.crossplane.io]
    resources: [compositeresourcedefinitions/finalizers, providerrevisions/finalizers]
    verbs: [update]
  # They tell whose a kind is.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    verbs: [get, list, watch]
  # They tell which account a provider runs as.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]

{{- include "plumbline.boundRole" (dict "root" . "kind" "Role" "name" $name "account" $name) }}
rules: {{- include "plumbline.leaseRules" "crossplane-leader-election-rbac" | nindent 2 }}
  # It stands by until Crossplane's have ended.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]

{{- $args := list "rbac" (print "--namespace=" .Release.Namespace) (print "--leader-election=" (toString $manager.leaderElection)) }}
{{- include "plumbline.workload" (dict "root" . "name" $name "account" $name
  "identity" (dict "app.kubernetes.io/component" "rbac-manager")
  "program" "plumb" "args" (concat $args $manager.args)
  "replicas" $manager.replicas "history" $manager.revisionHistoryLimit "placement" $manager
  "ports" (dict "metrics" 8080 "readyz" 8081)
  "env" .Values.extraEnvVarsRBACManager "resources" .Values.resourcesRBACManager
  "securityContext" .Values.securityContextRBACManager "podSecurityContext" .Values.podSecurityContextRBACManager) }}
{{- end }}
