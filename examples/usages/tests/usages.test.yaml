# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: a Usage needs a user or a reason
steps:
  - apply: ClusterUsage/keep-audit

  - edit:
      spec: {reason: null}
    expect:
      refused: reason

  - apply: Usage/app-uses-database
    expect:
      subject:
        metadata: {namespace: default}

  - edit:
      spec: {by: null}
    expect:
      refused: reason
