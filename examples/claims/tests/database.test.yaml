# yaml-language-server: $schema=../../../docs/test.schema.json
apiVersion: plumbline.dev/v1
kind: Test
name: a claim gets a server, its address and a connection Secret
steps:
  - apply: Database/orders
    expect:
      subject:
        status: {host: postgres.eu.example.org}
      conditions:
        Ready: True
      objects:
        - apiVersion: v1
          kind: Secret
          metadata: {namespace: default, name: orders-database}
          stringData: {host: postgres.eu.example.org}

  - edit:
      spec: {region: us}
    expect:
      children:
        server:
          spec: {externalName: postgres.us.example.org}
      conditions:
        Ready: True

  - delete: {}
    expect:
      exists: false
      children:
        server: null
