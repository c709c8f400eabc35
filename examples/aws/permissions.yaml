# Lets the controllers compose what an App is made of. Under `plumb up` they are administrators and do not need it.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: compose-apps
  labels:
    rbac.crossplane.io/aggregate-to-crossplane: "true"
rules:
  - apiGroups: [s3.services.k8s.aws, sqs.services.k8s.aws, iam.services.k8s.aws]
    resources: [buckets, queues, roles]
    verbs: [get, list, watch, create, update, patch, delete]
