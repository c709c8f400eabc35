# The API that the platform team offers: ask for a Team, and get a namespace that is ready to work in.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: teams.platform.example.org
spec:
  scope: Cluster
  group: platform.example.org
  names:
    kind: Team
    plural: teams
  versions:
    - name: v1
      served: true
      referenceable: true
      additionalPrinterColumns:
        - name: SIZE
          type: string
          jsonPath: .spec.size
        - name: NAMESPACE
          type: string
          jsonPath: .status.namespace
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [developers]
              properties:
                developers:
                  description: The group whose members may deploy to the team's namespace.
                  type: string
                  minLength: 1
                size:
                  description: How much CPU and memory the team may request.
                  type: string
                  enum: [small, medium, large]
                  default: small
                settings:
                  description: Values for the ConfigMap named settings. They override the platform's defaults.
                  type: object
                  additionalProperties:
                    type: string
            status:
              type: object
              properties:
                namespace:
                  description: The team's namespace.
                  type: string
