# What a Team is made of.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: team
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1
    kind: Team
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        patchSets:
          # Required makes a resource wait until the namespace exists.
          - name: in-the-namespace
            patches:
              - fromFieldPath: status.namespace
                toFieldPath: metadata.namespace
                policy:
                  fromFieldPath: Required
        resources:
          - name: namespace
            base:
              apiVersion: v1
              kind: Namespace
              metadata:
                labels:
                  pod-security.kubernetes.io/enforce: baseline
            patches:
              - fromFieldPath: metadata.name
                toFieldPath: metadata.name
                transforms:
                  - type: string
                    string:
                      type: Format
                      fmt: team-%s
              - type: ToCompositeFieldPath
                fromFieldPath: metadata.name
                toFieldPath: status.namespace

          - name: quota
            base:
              apiVersion: v1
              kind: ResourceQuota
              metadata:
                name: team
            patches:
              - type: PatchSet
                patchSetName: in-the-namespace
              - fromFieldPath: spec.size
                toFieldPath: spec.hard
                transforms:
                  - type: map
                    map:
                      small: {requests.cpu: "4", requests.memory: 8Gi}
                      medium: {requests.cpu: "16", requests.memory: 32Gi}
                      large: {requests.cpu: "64", requests.memory: 128Gi}

          - name: deployer
            base:
              apiVersion: v1
              kind: ServiceAccount
              metadata:
                name: deployer
            patches:
              - type: PatchSet
                patchSetName: in-the-namespace

          - name: access
            base:
              apiVersion: rbac.authorization.k8s.io/v1
              kind: RoleBinding
              metadata:
                name: developers
              roleRef:
                apiGroup: rbac.authorization.k8s.io
                kind: ClusterRole
                name: edit
              subjects:
                - apiGroup: rbac.authorization.k8s.io
                  kind: Group
                - kind: ServiceAccount
                  name: deployer
            patches:
              - type: PatchSet
                patchSetName: in-the-namespace
              - fromFieldPath: spec.developers
                toFieldPath: subjects[0].name
            readinessChecks:
              - type: None

          - name: settings
            base:
              apiVersion: v1
              kind: ConfigMap
              metadata:
                name: settings
              data:
                LOG_LEVEL: info
                REGION: eu-west-1
            patches:
              - type: PatchSet
                patchSetName: in-the-namespace
              - fromFieldPath: spec.settings
                toFieldPath: data
                policy:
                  toFieldPath: ForceMergeObjects

    # Judges the resources that have no readiness check above.
    - step: readiness
      functionRef:
        name: function-auto-ready
