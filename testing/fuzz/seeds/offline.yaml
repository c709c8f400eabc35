schema:
  - object: &object
      apiVersion: example.org/v1
      kind: A
      metadata: {name: a, labels: {a.b/c: d}, annotations: {e: f}}
      spec: {size: 4, name: ab, net: 10.0.0.0/8, at: "2026-01-01T00:00:00Z", ports: [{port: 1}], set: [a], any: 1}
    old: *object
    schema:
      type: object
      properties:
        spec:
          type: object
          required: [size]
          oneOf: [{required: [name]}, {not: {required: [size]}}]
          x-kubernetes-validations:
            - {rule: self.size >= oldSelf.size, messageExpression: "'no ' + self.name", fieldPath: .size}
          properties:
            size: {type: integer, minimum: 0, exclusiveMinimum: true, maximum: 9, multipleOf: 2}
            name: {type: string, pattern: '^\w{1,9}$', maxLength: 5, enum: [ab], nullable: true}
            net: {type: string, format: cidr}
            at: {type: string, format: date-time}
            any: {x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]}
            set: {type: array, x-kubernetes-list-type: set, maxItems: 2, items: {type: string}}
            tags: {type: object, default: {a: b}, additionalProperties: {type: string}}
            inner: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}
            ports:
              type: array
              x-kubernetes-list-type: map
              x-kubernetes-list-map-keys: [port]
              items: {type: object, properties: {port: {type: integer}, protocol: {type: string, default: TCP}}}
validate:
  - against:
      - &xrd
        apiVersion: apiextensions.crossplane.io/v1
        kind: CompositeResourceDefinition
        metadata: {name: xapps.example.org, annotations: {plumbline.dev/prune-defaults: Secret=hold}}
        spec:
          group: example.org
          names: {kind: XApp, plural: xapps}
          claimNames: {kind: App, plural: apps}
          versions:
            - name: v1
              served: true
              referenceable: true
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec:
                      type: object
                      properties: {size: {type: string, enum: [small, large], default: small}}
                      x-kubernetes-validations: [{rule: self.size != ""}]
    files:
      - *xrd
      - &function
        apiVersion: pkg.crossplane.io/v1
        kind: Function
        metadata: {name: patch}
        spec: {package: registry.example/crossplane-contrib/function-patch-and-transform:v0.10.8}
      - &composition
        apiVersion: apiextensions.crossplane.io/v1
        kind: Composition
        metadata: {name: app}
        spec:
          compositeTypeRef: {apiVersion: example.org/v1, kind: XApp}
          pipeline: &pipeline
            - step: compose
              functionRef: {name: patch}
              input:
                apiVersion: pt.fn.crossplane.io/v1beta1
                kind: Resources
                resources:
                  - name: a
                    base: {apiVersion: example.org/v1, kind: Part, metadata: {name: a, namespace: team}}
                    patches: [{fromFieldPath: spec.size, toFieldPath: spec.size}]
      - &claim {apiVersion: example.org/v1, kind: App, metadata: {name: shop, namespace: team}, spec: {size: small}}
  - files:
      - *function
      - &cron
        apiVersion: ops.crossplane.io/v1alpha1
        kind: CronOperation
        metadata: {name: nightly}
        spec: {schedule: 0 2 * * *, operationTemplate: {spec: {pipeline: *pipeline}}}
      - {apiVersion: meta.pkg.crossplane.io/v1, kind: Configuration, metadata: {name: a}}
test_file:
  - files: [*xrd, *function, *composition, *claim]
    tests:
      - apiVersion: plumbline.dev/v1
        kind: Test
        name: life
        steps:
          - {apply: App/shop, expect: {keys: [a], children: {a: {spec: {size: small}}}, conditions: {Ready: false}}}
          - {ready: [a], expect: {conditions: {Ready: {status: true, current: true}}}}
          - {edit: {spec: {size: huge}}, expect: {refused: must be one of}}
          - {delete: {foreground: true}, expect: {exists: false}}
  - files: [*xrd, *function, *composition]
    tests:
      - apiVersion: plumbline.dev/v1
        kind: Test
        name: failure
        steps:
          - apply: {apiVersion: example.org/v1, kind: XApp, metadata: {name: shop}, spec: {}}
          - editChildren: {a: {metadata: {labels: {a: b}}}}
          - status: {a: {phase: Up}}
          - {fail: {step: compose, message: why}, expect: {conditions: {Synced: {message: why}}}}
          - recover: compose
  - files: [*function, *cron]
    tests:
      - apiVersion: plumbline.dev/v1
        kind: Test
        name: operation
        steps: [{run: {operation: CronOperation/nightly}, expect: {conditions: {Succeeded: true}}}]
