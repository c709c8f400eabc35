# Stand-ins for a database, an application that needs it, and records that must be kept.
apiVersion: v1
kind: ConfigMap
metadata:
  name: database
  labels:
    tier: data
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
---
apiVersion: v1
kind: Namespace
metadata:
  name: audit
