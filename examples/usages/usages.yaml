# The database stays for as long as the app does. A deletion that was refused meanwhile is then carried out.
apiVersion: protection.crossplane.io/v1beta1
kind: Usage
metadata:
  name: app-uses-database
spec:
  of:
    apiVersion: v1
    kind: ConfigMap
    resourceSelector:
      matchLabels:
        tier: data
  by:
    apiVersion: v1
    kind: ConfigMap
    resourceRef:
      name: app
  replayDeletion: true
---
# The namespace stays until somebody deletes this.
apiVersion: protection.crossplane.io/v1beta1
kind: ClusterUsage
metadata:
  name: keep-audit
spec:
  of:
    apiVersion: v1
    kind: Namespace
    resourceRef:
      name: audit
  reason: Audit records are kept for seven years
