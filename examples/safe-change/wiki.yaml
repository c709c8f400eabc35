apiVersion: platform.example.org/v1
kind: Wiki
metadata:
  name: handbook
  namespace: default
spec:
  title: The handbook
