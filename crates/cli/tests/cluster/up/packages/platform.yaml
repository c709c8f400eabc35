apiVersion: example.org/v1
kind: Note
metadata: {name: hello}
spec: {text: first}
---
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata: {name: notes.example.org}
spec:
  group: example.org
  names: {kind: Note, plural: notes}
  versions:
  - name: v1
    served: true
    referenceable: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec: {type: object, properties: {text: {type: string}}}
---
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata: {name: note}
spec:
  compositeTypeRef: {apiVersion: example.org/v1, kind: Note}
  pipeline:
  - {step: write, functionRef: {name: writer}}
---
apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata: {name: chatty}
spec:
  deploymentTemplate:
    spec:
      selector: {}
      template:
        spec:
          containers:
          - name: package-runtime
            args: [--debug]
            env:
            - {name: PIN, valueFrom: {secretKeyRef: {name: pin, key: value}}}
---
apiVersion: v1
kind: Secret
metadata: {name: pin, namespace: crossplane-system}
stringData: {value: four-seven-one-one}
