# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: the server comes after the database, and goes before it
steps:
  - apply: Wiki/handbook
    expect:
      keys: [key, database, archive]
      conditions:
        Ready: False

  # What its ready-when waits for.
  - editChildren:
      database:
        spec: {clusterIP: 10.0.0.1}
    expect:
      children:
        server:
          data: {title: The handbook}
      conditions:
        Ready: True

  - delete: {foreground: true}
    expect:
      exists: false
      deletedInOrder: [server, database]
      released: [archive]
      children:
        archive: {}
---
apiVersion: plumbline.dev/v1
kind: Test
name: the key is held when a revision drops it
steps:
  - apply: Wiki/handbook

  - apply:
      apiVersion: apiextensions.crossplane.io/v1
      kind: Composition
      metadata:
        name: wiki
      spec:
        compositeTypeRef: {apiVersion: platform.example.org/v1, kind: Wiki}
        pipeline:
          - step: compose
            functionRef: {name: function-patch-and-transform}
            input:
              apiVersion: pt.fn.crossplane.io/v1beta1
              kind: Resources
              resources:
                - name: database
                  base: {apiVersion: v1, kind: Service}
                  readinessChecks: [{type: None}]
    expect:
      keys: [key, database]
      released: [archive]
      conditions:
        UpToDate: {status: False, reason: PruneHeld}
        Stalled: True

  - editChildren:
      key:
        metadata:
          annotations: {plumbline.dev/prune: delete}
    expect:
      pruned: [key]
      conditions:
        Stalled: null
