{{- /* `plumb run`: the main Deployment, and one for each shard. */}}
{{- $values := .Values }}
{{- $account := include "plumbline.serviceAccountName" . }}
{{- $authorities := $values.registryCaBundleConfig }}
{{- if and (not $values.leaderElection) (or $values.shards (gt (int $values.replicas) 1)) }}
{{- fail "leaderElection must be true with shards or more than one replica, or they would all write at once" }}
{{- end }}

{{- $ports := dict "metrics" (int ($values.metrics.port | default 8080)) "readyz" (int ($values.readiness.port | default 8081)) }}
{{- $args := list "run"
  (print "--namespace=" .Release.Namespace)
  (print "--leader-election=" (toString $values.leaderElection))
  (print "--metrics-port=" (toString $ports.metrics))
  (print "--health-probe-port=" (toString $ports.readyz)) }}
{{- $volumes := $values.extraVolumesCrossplane | default list }}
{{- $mounts := $values.extraVolumeMountsCrossplane | default list }}
{{- $shared := dict "root" . "account" $account "program" "plumb" "placement" $values
  "history" $values.revisionHistoryLimit "sidecars" $values.sidecarsCrossplane
  "securityContext" $values.securityContextCrossplane "podSecurityContext" $values.podSecurityContextCrossplane }}

{{- range $values.shards }}
{{- $own := list (print "--shard=" .name) }}
{{- with .selector }}{{ $own = append $own (print "--xrd-selector=" .) }}{{ end }}
{{- include "plumbline.workload" (merge (dict
  "name" (print "plumbline-shard-" .name)
  "identity" (dict "app.kubernetes.io/component" "shard" "plumbline.dev/shard" .name)
  "replicas" (dig "replicas" 1 .)
  "args" (concat $args $own $values.args (.args | default list))
  "resources" (.resources | default $values.resourcesCrossplane)
  "ports" $ports "env" $values.extraEnvVarsCrossplane "volumes" $volumes "mounts" $mounts) $shared) }}
{{- end }}

{{- /* The rest is the main Deployment's alone: the webhook, packages and the built-in provider. */}}
{{- if $values.shards }}{{ $args = append $args (print "--xrd-selector=" $values.xrdSelector) }}{{ end }}
{{- if $values.webhooks.enabled }}
{{- $_ := set $ports "webhooks" (int ($values.webhooks.port | default 9443)) }}
{{- $args = concat $args (list
  (print "--webhook-port=" (toString $ports.webhooks)) "--webhook-service-name=plumbline-webhooks" "--webhook-service-port=9443") }}
{{- else }}
{{- $args = append $args "--enable-webhooks=false" }}
{{- end }}
{{- $args = append $args (print "--provider-kubernetes-service-account=" $values.providerKubernetes.serviceAccountName) }}
{{- range $kind := list "provider" "configuration" "function" }}
{{- range (get $values $kind).packages }}{{ $args = append $args (printf "--%s=%s" $kind .) }}{{ end }}
{{- end }}
{{- range $values.provider.defaultActivations }}{{ $args = append $args (print "--activation=" .) }}{{ end }}

{{- $env := merge dict $values.extraEnvVarsCrossplane (dict "POD_SERVICE_ACCOUNT" $account "XPKG_CACHE_DIR" "/cache/xpkg") }}
{{- $cache := dict "emptyDir" (pick $values.packageCache "medium" "sizeLimit") }}
{{- with $values.packageCache.pvc }}{{ $cache = dict "persistentVolumeClaim" (dict "claimName" .) }}{{ end }}
{{- $volumes = append $volumes (set $cache "name" "package-cache") }}
{{- $mounts = append $mounts (dict "name" "package-cache" "mountPath" "/cache/xpkg") }}
{{- if $authorities.name }}
{{- $_ := set $env "CA_BUNDLE_PATH" (print "/certs/" (required "registryCaBundleConfig.key is needed with its name" $authorities.key)) }}
{{- $volumes = append $volumes (dict "name" "ca-certs" "configMap" (dict "name" $authorities.name)) }}
{{- $mounts = append $mounts (dict "name" "ca-certs" "mountPath" "/certs" "readOnly" true) }}
{{- end }}

{{- include "plumbline.workload" (merge (dict
  "name" "plumbline"
  "identity" (dict "app.kubernetes.io/component" "core")
  "replicas" $values.replicas
  "strategy" (ternary $values.deploymentStrategy "Recreate" $values.leaderElection)
  "args" (concat $args $values.args)
  "resources" $values.resourcesCrossplane
  "hostNetwork" $values.hostNetwork "dnsPolicy" $values.dnsPolicy
  "ports" $ports "env" $env "volumes" $volumes "mounts" $mounts) $shared) }}
