{{- $aws := .Values.aws }}
{{- if $aws.enabled }}
{{- $name := "plumbline-aws" }}
{{- $kinds := dict
  "services.k8s.aws" (list "fieldexports" "iamroleselectors")
  "dynamodb.services.k8s.aws" (list "tables")
  "ec2.services.k8s.aws" (list "subnets" "vpcs")
  "iam.services.k8s.aws" (list "policies" "roles")
  "s3.services.k8s.aws" (list "buckets")
  "sns.services.k8s.aws" (list "subscriptions" "topics")
  "sqs.services.k8s.aws" (list "queues") }}
{{- include "plumbline.serviceAccount" (dict "root" . "name" $name "annotations" $aws.serviceAccount.customAnnotations) }}

{{- include "plumbline.boundRole" (dict "root" . "kind" "ClusterRole" "name" $name "account" $name) }}
rules:
  {{- range $group, $plurals := $kinds }}
  - apiGroups: [{{ $group }}]
    resources: [{{ range $plurals }}{{ . }}, {{ . }}/status, {{ end }}]
    verbs: [get, list, watch, patch]
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [{{ range $plurals }}{{ . }}.{{ $group }}, {{ end }}]
    verbs: [create, patch]
  {{- end }}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    verbs: [get, list, watch]
  # Its kinds can refer to these, which ACK's own controllers serve.
  - apiGroups: [kms.services.k8s.aws]
    resources: [keys]
    verbs: [get, list, watch]
  - apiGroups: [ec2.services.k8s.aws]
    resources: [routetables]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  # It stands by while ACK's controllers run. Their namespace may not exist, so this cannot be a Role there.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  # A FieldExport writes into one that exists.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]

{{- include "plumbline.boundRole" (dict "root" . "kind" "Role" "name" $name "account" $name) }}
rules: {{- include "plumbline.leaseRules" "plumb-aws" | nindent 2 }}

{{- /* As for a provider's kinds: Compositions and editors may make them, and viewers may see them. */}}
{{- range $level, $verbs := dict "edit" (list "*") "view" (list "get" "list" "watch") }}
{{- $into := ternary (list "crossplane" "admin" "edit") (list "view") (eq $level "edit") }}
{{- include "plumbline.role" (dict "root" $ "kind" "ClusterRole" "name" (print $name ":aggregate-to-" $level) "into" $into) }}
rules:
  {{- /* Less FieldExports and IAMRoleSelectors, which write Secrets and choose IAM roles for whole namespaces. */}}
  {{- range $group, $plurals := omit $kinds "services.k8s.aws" }}
  - {apiGroups: [{{ $group }}], resources: {{ toJson $plurals }}, verbs: {{ toJson $verbs }}}
  {{- end }}
{{- end }}

{{- $args := list (print "--aws-region=" (required "aws.region is needed when aws.enabled is true" $aws.region))
  "--enable-leader-election" (print "--leader-election-namespace=" .Release.Namespace) }}
{{- include "plumbline.workload" (dict "root" . "name" $name "account" $name
  "identity" (dict "app.kubernetes.io/component" "aws")
  "program" "plumb-aws" "args" (concat $args $aws.args)
  "replicas" $aws.replicas "placement" $aws
  "ports" (dict "metrics" 8080 "readyz" 8081)
  "env" $aws.extraEnvVars "envFrom" $aws.credentialsSecret "resources" $aws.resources
  "securityContext" $aws.securityContext "podSecurityContext" $aws.podSecurityContext) }}
{{- end }}
