apiVersion: platform.example.org/v1
kind: App
metadata:
  name: thumbnails
  namespace: default
spec:
  keepVersions: true
  jobSeconds: 120
