# Values that Crossplane's chart has keep their names, so that its values file can be used as it is, less `image`.

image:
  # A released chart names the image that was released with it.
  repository: plumbline
  # The chart's appVersion, after a v, if empty.
  tag: ""
  # For a repository that ends in a digest.
  ignoreTag: false
  pullPolicy: IfNotPresent
# Names of Secrets. They pull Plumbline's image, and packages too.
imagePullSecrets: []

# Replicas beyond the leader stand by and serve the webhook. More than one get a PodDisruptionBudget.
replicas: 1
# On Crossplane's own Lease, so the two never work at once.
leaderElection: true
deploymentStrategy: RollingUpdate
revisionHistoryLimit: null
podDisruptionBudget:
  enabled: true
# Further flags of `plumb run`, for the shards too.
args: []

# Each runs the XRDs labelled plumbline.dev/shard=NAME, or those that its own selector matches. For example:
#   - {name: data, replicas: 2}
#   - {name: edge, selector: "team in (cdn,dns)", args: [--debug], resources: {limits: {memory: 2Gi}}}
shards: []
# The XRDs that stay with the main Deployment when there are shards.
xrdSelector: "!plumbline.dev/shard"

# Packages to install. The chart does not own them: neither taking one off a list nor uninstalling deletes it.
provider:
  packages: []
  # The patterns of the ManagedResourceActivationPolicy `default`, which is made if there is none.
  defaultActivations: ["*"]
configuration:
  packages: []
function:
  packages: []
# A ConfigMap, and the key in it, with further authorities for registries.
registryCaBundleConfig:
  name: ""
  key: ""
packageCache:
  # The cache keeps itself to 2 GiB. A volume that is smaller may get the pod evicted.
  sizeLimit: 3Gi
  medium: ""
  # A PersistentVolumeClaim to use, so that a new pod need not pull again.
  pvc: ""

serviceAccount:
  create: true
  name: ""
  customAnnotations: {}
rbac:
  # Lets Compositions make ConfigMaps, Services, ServiceAccounts and Deployments in any namespace, as Crossplane's
  # chart does. Any other kind needs a ClusterRole labelled rbac.crossplane.io/aggregate-to-crossplane: "true".
  composeCommonKinds: true
providerKubernetes:
  # The one account that the built-in provider may act as. You make it, and give it its rights.
  serviceAccountName: provider-kubernetes

webhooks:
  enabled: true
  port: 9443
service:
  customAnnotations: {}
readiness:
  port: 8081

metrics:
  # Adds the prometheus.io annotations. The port is open either way.
  enabled: false
  port: 8080
  # How the alerts and the dashboard find Plumbline's series. The default suits the PodMonitor.
  selector: job="plumbline"
  podMonitor:
    enabled: false
    interval: 30s
    labels: {}
  prometheusRule:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# For up to 2,000 composites of 10 small, similar children; docs/performance.md sizes other fleets.
# No CPU limit: a throttled leader is late with its Lease, and with the webhook.
resourcesCrossplane:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 512Mi}
securityContextCrossplane: &container
  runAsUser: 65532
  runAsGroup: 65532
  runAsNonRoot: true
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  seccompProfile: {type: RuntimeDefault}
podSecurityContextCrossplane: {}
extraEnvVarsCrossplane: {}
extraVolumesCrossplane: []
extraVolumeMountsCrossplane: []
sidecarsCrossplane: []
nodeSelector: {}
tolerations: []
affinity: {}
# If empty, replicas prefer different nodes.
topologySpreadConstraints: []
# For the main Deployment only, where the API server cannot reach pods.
hostNetwork: false
dnsPolicy: ""

rbacManager:
  deploy: true
  # Leaves out the ClusterRoles crossplane-admin, -edit, -view and -browse.
  skipAggregatedClusterRoles: false
  replicas: 1
  leaderElection: true
  revisionHistoryLimit: null
  args: []
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []
resourcesRBACManager:
  requests: {cpu: 10m, memory: 32Mi}
  limits: {memory: 256Mi}
securityContextRBACManager: *container
podSecurityContextRBACManager: {}
extraEnvVarsRBACManager: {}

# plumb-aws, which serves the kinds of AWS Controllers for Kubernetes.
aws:
  enabled: false
  region: ""
  replicas: 1
  args: []
  serviceAccount:
    # Such as eks.amazonaws.com/role-arn.
    customAnnotations: {}
  # A Secret whose keys become variables, such as AWS_ACCESS_KEY_ID, where pods have no identity of their own.
  credentialsSecret: ""
  extraEnvVars: {}
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 512Mi}
  securityContext: *container
  podSecurityContext: {}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  topologySpreadConstraints: []

# On every object.
customLabels: {}
# On every Deployment and pod.
customAnnotations: {}
priorityClassName: ""
runtimeClassName: ""
# Further manifests, which may hold templates. Unlike packages, they belong to the release and go with it.
extraObjects: []
