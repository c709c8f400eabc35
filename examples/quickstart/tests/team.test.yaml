# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: a team gets a namespace with a quota, access and settings
steps:
  - apply: Team/payments
    expect:
      keys: [namespace, quota, deployer, access, settings]
      children:
        quota:
          metadata: {namespace: team-payments}
          spec:
            hard: {requests.cpu: "16"}
        settings:
          data: {LOG_LEVEL: debug, REGION: eu-west-1}
      conditions:
        Ready: True
      snapshot: payments
---
apiVersion: plumbline.dev/v1
kind: Test
name: a team is small unless it asks for more
steps:
  - apply: Team/search
    expect:
      children:
        quota:
          spec:
            hard: {requests.memory: 8Gi}

  - edit:
      spec: {size: large}
    expect:
      children:
        quota:
          spec:
            hard: {requests.memory: 128Gi}

  - edit:
      spec: {size: huge}
    expect:
      refused: must be one of
---
apiVersion: plumbline.dev/v1
kind: Test
name: a failing function deletes nothing
steps:
  - apply: Team/search

  - fail: {step: compose, message: out of memory}
    expect:
      keys: [namespace, quota, deployer, access, settings]
      conditions:
        Synced: {status: False, message: out of memory}

  - recover: compose
    expect:
      conditions:
        Synced: True

  - delete: {}
    expect:
      exists: false
      children:
        namespace: null
