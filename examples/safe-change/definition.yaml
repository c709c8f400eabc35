apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: wikis.platform.example.org
  annotations:
    # Whichever Composition builds a Wiki, dropping a Secret from it needs a person's approval.
    plumbline.dev/prune-defaults: Secret=hold
spec:
  scope: Namespaced
  group: platform.example.org
  names:
    kind: Wiki
    plural: wikis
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
              required: [title]
              properties:
                title:
                  description: What the wiki is called.
                  type: string
