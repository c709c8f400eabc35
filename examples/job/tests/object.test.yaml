# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: the Object takes its readiness from its Job
steps:
  - apply: Object/migrate
    expect:
      subject:
        spec:
          readiness: {policy: DeriveFromObject}
          forProvider:
            manifest: {kind: Job}
