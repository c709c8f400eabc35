# All that a team has to write.
apiVersion: platform.example.org/v1
kind: Database
metadata:
  name: orders
  namespace: default
spec:
  region: eu
  writeConnectionSecretToRef:
    name: orders-database
