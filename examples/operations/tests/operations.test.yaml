# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: the Operation makes a password
steps:
  - run: {operation: Operation/first-password}
    expect:
      conditions:
        Succeeded: True
      subject:
        status:
          appliedResourceRefs:
            - {kind: Secret, namespace: default, name: admin}
---
apiVersion: plumbline.dev/v1
kind: Test
name: the CronOperation writes its heartbeat
steps:
  - run: {operation: CronOperation/heartbeat}
    expect:
      objects:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {namespace: default, name: heartbeat}
          data: {}
---
apiVersion: plumbline.dev/v1
kind: Test
name: the WatchOperation copies the ConfigMap that changed
steps:
  - apply:
      apiVersion: v1
      kind: ConfigMap
      metadata:
        namespace: default
        name: limits
        labels: {backup: "true"}
      data: {users: "10"}

  - run: {operation: WatchOperation/backup, watched: ConfigMap/limits}
    expect:
      objects:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {namespace: default, name: limits-backup}
          data: {users: "10"}
