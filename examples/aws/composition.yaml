# What an App is made of.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: app
spec:
  compositeTypeRef:
    apiVersion: platform.example.org/v1
    kind: App
  mode: Pipeline
  pipeline:
    - step: compose
      functionRef:
        name: function-patch-and-transform
      input:
        apiVersion: pt.fn.crossplane.io/v1beta1
        kind: Resources
        resources:
          - name: files
            base:
              apiVersion: s3.services.k8s.aws/v1alpha1
              kind: Bucket
            patches:
              # A bucket's name must be unique in all of AWS.
              - fromFieldPath: metadata.uid
                toFieldPath: spec.name
                transforms:
                  - type: string
                    string:
                      type: Format
                      fmt: app-%s
              - fromFieldPath: spec.keepVersions
                toFieldPath: spec.versioning.status
                transforms:
                  - type: convert
                    convert:
                      toType: string
                  - type: map
                    map: {"true": Enabled, "false": Suspended}
              - type: ToCompositeFieldPath
                fromFieldPath: status.ackResourceMetadata.arn
                toFieldPath: status.bucketARN

          - name: jobs
            base:
              apiVersion: sqs.services.k8s.aws/v1alpha1
              kind: Queue
            patches:
              - type: CombineFromComposite
                combine: &full-name
                  variables:
                    - fromFieldPath: metadata.namespace
                    - fromFieldPath: metadata.name
                  strategy: string
                  string:
                    fmt: "%s_%s"
                toFieldPath: spec.queueName
              - fromFieldPath: spec.jobSeconds
                toFieldPath: spec.visibilityTimeout
                transforms:
                  - type: convert
                    convert:
                      toType: string
              - type: ToCompositeFieldPath
                fromFieldPath: status.queueARN
                toFieldPath: status.queueARN
              - type: ToCompositeFieldPath
                fromFieldPath: status.queueURL
                toFieldPath: status.queueURL

          - name: role
            base:
              apiVersion: iam.services.k8s.aws/v1alpha1
              kind: Role
              spec:
                assumeRolePolicyDocument: |
                  {
                    "Version": "2012-10-17",
                    "Statement": [{
                      "Effect": "Allow",
                      "Principal": {"Service": "pods.eks.amazonaws.com"},
                      "Action": ["sts:AssumeRole", "sts:TagSession"]
                    }]
                  }
            patches:
              - type: CombineFromComposite
                combine: *full-name
                toFieldPath: spec.name
              # Required makes the role wait until both ARNs are known.
              - type: CombineFromComposite
                combine:
                  variables:
                    - fromFieldPath: status.bucketARN
                    - fromFieldPath: status.queueARN
                  strategy: string
                  string:
                    fmt: |
                      {
                        "Version": "2012-10-17",
                        "Statement": [
                          {"Effect": "Allow", "Action": ["s3:GetObject", "s3:PutObject"], "Resource": "%s/*"},
                          {
                            "Effect": "Allow",
                            "Action": ["sqs:SendMessage", "sqs:ReceiveMessage", "sqs:DeleteMessage"],
                            "Resource": "%s"
                          }
                        ]
                      }
                toFieldPath: spec.inlinePolicies.app
                policy:
                  fromFieldPath: Required
              - type: ToCompositeFieldPath
                fromFieldPath: status.ackResourceMetadata.arn
                toFieldPath: status.roleARN
