apiVersion: meta.pkg.crossplane.io/v1
kind: Provider
metadata: {name: gadgets}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.acme.example.org}
spec:
  group: acme.example.org
  names: {kind: Gadget, plural: gadgets}
  scope: Cluster
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: gadgets}
webhooks:
- name: gadgets.acme.example.org
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig:
    service: {name: webhook-service, namespace: system, path: /validate}
  rules:
  - {apiGroups: [acme.example.org], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}
