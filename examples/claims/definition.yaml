# Teams ask for a Database in their own namespace. Each gets an XDatabase, which only the platform team can see.
apiVersion: apiextensions.crossplane.io/v1
kind: CompositeResourceDefinition
metadata:
  name: xdatabases.platform.example.org
spec:
  group: platform.example.org
  names:
    kind: XDatabase
    plural: xdatabases
  claimNames:
    kind: Database
    plural: databases
  connectionSecretKeys: [host, database]
  versions:
    - name: v1
      served: true
      referenceable: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [region]
              properties:
                region:
                  description: Where the data is kept.
                  type: string
                  enum: [eu, us]
            status:
              type: object
              properties:
                host:
                  description: The server that holds the database.
                  type: string
