# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: a definition starts inactive, and cannot go back to that
steps:
  - apply: ManagedResourceDefinition/queues.messaging.example.org
    expect:
      subject:
        spec: {state: Inactive}

  - edit:
      spec: {state: Active}

  - edit:
      spec: {state: Inactive}
    expect:
      refused: state
