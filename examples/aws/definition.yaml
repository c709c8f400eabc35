# The API that the platform team offers: ask for an App, and get a bucket, a queue, and a role that may use both.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: apps.platform.example.org
spec:
  scope: Namespaced
  group: platform.example.org
  names:
    kind: App
    plural: apps
  versions:
    - name: v1
      served: true
      referenceable: true
      additionalPrinterColumns:
        - name: ROLE
          type: string
          jsonPath: .status.roleARN
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              properties:
                keepVersions:
                  description: Whether the bucket keeps files that are overwritten or deleted.
                  type: boolean
                  default: false
                jobSeconds:
                  description: How long a worker may take over a job before another gets it.
                  type: integer
                  minimum: 1
                  maximum: 43200
                  default: 30
            status:
              type: object
              properties:
                bucketARN:
                  description: The bucket for its files.
                  type: string
                queueARN:
                  description: The queue for its jobs.
                  type: string
                queueURL:
                  description: Where to send them.
                  type: string
                roleARN:
                  description: The role for its pods.
                  type: string
