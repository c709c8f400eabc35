field_path:
  - spec.ports[0].name
  - spec.labels['x.y/z']
  - spec.ports[*].*
  - a["b"][1024][123456789012]c
duration: [1h30m, .5s, +2562047h47m16.854775807s, 1.25ms3µs4ns, "0"]
manifest:
  - |
    # A comment
    apiVersion: v1
    kind: A
    spec:
      base: &base {a: 1, "b": [yes, ~, 0x1F, 0o17, 1_000, 2.5e3, 2024-01-02, 1:30]}
      items:
      - <<: *base
      - name: !!str 1
        ? long key
        : !!binary aGk=
      text: |+
        one
         two
      folded: >-
        one
        two
      quoted: ['it''s', "\t\u00e9\L"]
    ...
    ---
    apiVersion: v1
    kind: BList
    items: [{}, {apiVersion: v1, kind: List, items: []}]
  - '{"apiVersion": "v1", "kind": "A", "a": [1.0, "\ud83d\ude00"]} {"apiVersion": "v1", "kind": "B"}'
yaml:
  - {a10: [[], {}, [1, [2.5e-7]]], a9: "one\n two\n", "1": "no", "": " a: #b", "k\ney": null}
  - - words that go on for long enough to be folded, since a line ends at the first space beyond column 80 or so
    - "'quoted' words that go on for long enough to be folded,  since a line ends at the first space  beyond column 80"
    - "\ttabbed words that go on for long enough to be folded,  since a line ends at the first space  beyond column 80"
    - ["2001-02-03T04:05:06+07:00", "12:30:45", "0b1", ".inf", "- a", "---", "<<", "="]
xrd:
  - apiVersion: apiextensions.crossplane.io/v1
    metadata: {name: xapps.example.org}
    spec:
      group: example.org
      names: {kind: XApp, plural: xapps, categories: [all]}
      claimNames: {kind: App, plural: apps}
      metadata: {labels: {a: b}}
      conversion: {strategy: None}
      versions:
        - name: v1
          served: true
          referenceable: true
          additionalPrinterColumns: [{name: SIZE, type: string, jsonPath: .spec.size}]
          schema:
            openAPIV3Schema:
              type: object
              required: [spec]
              x-kubernetes-validations: [{rule: has(self.spec)}]
              properties:
                metadata: {type: object, properties: {name: {type: string, maxLength: 20}}}
                spec:
                  type: object
                  oneOf: [{required: [size]}]
                  properties:
                    size: {type: integer, default: 1, minimum: 0}
                    zones: {type: array, items: {type: string}}
                    tags: {type: object, additionalProperties: {type: string}}
                status: {type: object, required: [a], properties: {observedGeneration: {type: integer}}}
  - metadata: {name: apps.example.org}
    spec:
      scope: Namespaced
      group: example.org
      names: {kind: App, plural: apps}
      versions:
        - name: v1
          served: true
          referenceable: true
          subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}
          schema: {openAPIV3Schema: {type: object}}
openapi:
  - components:
      schemas:
        A:
          x-kubernetes-group-version-kind: [{group: "", version: v1, kind: A}]
          properties: {b: {$ref: "#/components/schemas/B"}, c: {allOf: [{$ref: "#/components/schemas/C"}]}}
        B: {anyOf: [{$ref: "#/components/schemas/C"}, {$ref: "#/components/schemas/A"}]}
        C: {items: {$ref: "#/components/schemas/B"}}
activation_pattern: ["*.aws.example.org", "a*a?[a-c][^x]**", 'buckets\.s3.*']
