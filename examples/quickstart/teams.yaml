# All that a team has to write.
apiVersion: platform.example.org/v1
kind: Team
metadata:
  name: payments
spec:
  developers: payments-developers
  size: medium
  settings:
    LOG_LEVEL: debug
---
apiVersion: platform.example.org/v1
kind: Team
metadata:
  name: search
spec:
  developers: search-developers
