patches:
  - spec: {name: shop, size: 3, zones: [b, a], json: '{"a": [1]}', quantity: 1.5Gi}
    input:
      resources:
        - name: a
          base: {apiVersion: v1, kind: ConfigMap}
          patches:
            - fromFieldPath: spec.size
              toFieldPath: data.size
              transforms:
                - {type: math, math: {type: Multiply, multiply: 2}}
                - {type: math, math: {type: ClampMax, clampMax: 5}}
                - {type: convert, convert: {toType: int64}}
                - {type: string, string: {type: Format, fmt: "%+05d %[1]x %#[1]v %8.3[1]q"}}
            - fromFieldPath: spec.quantity
              transforms: [{type: convert, convert: {toType: float64, format: quantity}}]
            - fromFieldPath: spec.json
              transforms: [{type: convert, convert: {toType: object, format: json}}]
            - fromFieldPath: spec.zones
              transforms: [{type: string, string: {type: Join, join: {separator: ","}}}]
  - spec: {name: shop-42}
    input:
      resources:
        - name: a
          base: {apiVersion: v1, kind: ConfigMap}
          patches:
            - fromFieldPath: spec.name
              transforms:
                - {type: string, string: {type: Regexp, regexp: {match: '(?P<n>[a-z]{2,9})\Q-\E(\d+)', group: 1}}}
                - {type: match, match: {patterns: [{type: regexp, regexp: ^s, result: small}], fallbackTo: Input}}
                - {type: map, map: {small: s-1}}
                - {type: string, string: {type: Replace, replace: {search: "-", replace: "."}}}
                - {type: string, string: {type: TrimPrefix, trim: s}}
                - {type: string, string: {type: Convert, convert: ToBase64}}
                - {type: string, string: {type: Convert, convert: FromBase64}}
                - {type: string, string: {type: Convert, convert: ToJson}}
  - spec: {name: shop, tags: {a: [1]}}
    input:
      environment: {patches: [{type: FromCompositeFieldPath, fromFieldPath: spec.name, toFieldPath: name}]}
      patchSets:
        - name: tags
          patches: [{fromFieldPath: spec.tags, policy: {fromFieldPath: Required, toFieldPath: MergeObjectsAppendArrays}}]
      resources:
        - name: a
          base: {apiVersion: v1, kind: ConfigMap, spec: {tags: {a: [2]}, rules: [{zone: ""}]}}
          patches:
            - {type: PatchSet, patchSetName: tags}
            - {type: FromEnvironmentFieldPath, fromFieldPath: name, toFieldPath: "spec.rules[*].zone"}
            - {type: ToCompositeFieldPath, fromFieldPath: metadata.name, toFieldPath: "status.names[1]"}
            - type: CombineFromComposite
              toFieldPath: metadata.labels[a.b/c]
              combine: {strategy: string, string: {fmt: "%s"}, variables: [{fromFieldPath: spec.name}]}
          connectionDetails: [{name: a, type: FromFieldPath, fromFieldPath: spec.tags}]
          readinessChecks:
            - {type: NonEmpty, fieldPath: spec.tags}
            - {type: MatchInteger, fieldPath: "spec.tags.a[0]", matchInteger: 2}
            - {type: MatchCondition, matchCondition: {type: Ready, status: "True"}}
selections:
  - auto-ready: {ttl: 1m}
    environment-configs:
      spec:
        defaultData: {region: {zone: a}}
        policy: {resolution: Optional}
        environmentConfigs:
          - {type: Reference, ref: {name: a}, toFieldPath: "own[0]"}
          - type: Selector
            selector:
              mode: Multiple
              minMatch: 1
              maxMatch: 2
              sortByFieldPath: data.rank
              matchLabels: [{type: FromCompositeFieldPath, key: app, valueFromFieldPath: spec.name}]
    extra-resources:
      spec:
        extraResources:
          - {apiVersion: v1, kind: ConfigMap, into: a, type: Reference, ref: {name: a}, namespace: team}
          - {apiVersion: v1, kind: A, into: b, type: Selector, selector: {matchLabels: [{type: Value, key: a, value: b}]}}
template:
  - |
    {{- $spec := .observed.composite.resource.spec }}{{/* A comment */}}
    {{- define "labels" }}{{ range $k, $v := . }}{{ $k }}: {{ $v | quote }}{{ else }}{}{{ end }}{{ end }}
    {{- range $i, $zone := $spec.zones }}{{ if eq $i 5 }}{{ break }}{{ else if not $zone }}{{ continue }}{{ end }}
    ---
    apiVersion: v1
    kind: ConfigMap
    metadata:
      annotations:
        {{ setResourceNameAnnotation (print "zone-" $zone) }}
        gotemplating.fn.crossplane.io/ready: "True"
      labels: {{ include "labels" $spec.tags | nindent 4 }}
    data:
      ready: {{ (getResourceCondition "Ready" (getComposedResource $ "zone-a")).Status | quote }}
    {{- end }}
  - |
    {{ with $name := or "" `a` 'x' }}{{ $name = and 0x1F 1.5e3 }}{{ else with .context }}{{ end -}}
    apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
    kind: ExtraResources
    requirements: {a: {apiVersion: v1, kind: A, matchLabels: {a: b}}}
    ---
    apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
    kind: Context
    data: {found: {{ block "count" . }}{{ getExtraResources . "a" | default list | len }}{{ end }} }
    ---
    apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
    kind: ClaimConditions
    conditions: [{type: Routed, status: "True", reason: Done, target: CompositeAndClaim}]
    ---
    apiVersion: meta.gotemplating.fn.crossplane.io/v1alpha1
    kind: CompositeConnectionDetails
    data: {a: {{ b64enc "b" }} }
  - '{{ dict "apiVersion" "example.org/v1" "kind" "App" "status" (getCompositeResource .).spec | toJson }}'
template_call:
  - list (eq 1 2 1) (lt .ratio 1.5) (deepEqual . .) (coalesce .none 0 "a") (ternary 1 2 true) (kindOf .)
  - printf "%-8.3s|%+d|%#x|%e|%10.2f|%q|%v|%T|%*d|%c|%U" "é" 1 "a" 0.5 2.5 "b" . 1 3 4 65 66
  - list (cat 1 nil) (quote .) (squote "a") (html "<") (js "'") (urlquery "a b") (println 1)
  - date "Monday Jan _2 002 3:04:05.000PM Z07:00 MST" 86400
  - toDate "02 Jan 06 15:04:05.999 -0700" "31 jan 24 01:02:03.5 +0200" | dateModify "-1h0m1.5s" | unixEpoch
  - (now.AddDate 1 2 3).Sub (now.Add 5) | print | durationRound
  - list (duration "95") (ago 1) (htmlDate 0) (dateInZone "2006" now "UTC") now.UnixNano now.Weekday
  - list (addf 0.1 2) (subf 1 2) (mulf 1.5 2) (divf 2 3) (round 2.345 1 0.5) (ceil 1.2) (maxf 1 2)
  - list (add 1 2) (sub 1 2) (mul 2 3) (div 7 2) (mod 7 2) (add1 1) (int "010") (toDecimal 644) (atoi "1")
  - list (until 3) (untilStep 0 5 2) (seq 6 -3 0)
  - mergeOverwrite (deepCopy .) (dict "tags" (dict "a" 1)) | merge (pick . "size") | values
  - list (dig "tags" "tier" 1 .) (pluck "name" .) (omit . "a") (keys .) (unset (set .tags "a" 1) "a")
  - list (slice .zones 0 1) (chunk 1 .zones) (index .zones 1) (rest .zones) (initial .zones) (last .zones)
  - concat .zones (list 1 nil) | uniq | compact | reverse | toStrings | sortAlpha | join "-"
  - list (without .zones "a") (has "a" .zones) (append .zones 1) (prepend .zones 1)
  - fromJson "[1e3, {\"a\":\"\\u00e9\"}]" | toPrettyJson
  - 'fromYaml "a: &a {x: yes, t: 2001-02-03}\nb: {<<: *a, c: [0x1, .5]}"'
  - list (b64dec "YQ==") (b32dec "ME======") (b32enc "a") (sha1sum "a") (adler32sum "a")
  - encryptAES "key" "text" | decryptAES "key"
  - list (regexFindAll "(?i)[[:alpha:]\\d-]+" "aé1" -1) (regexSplit "\\b|\\x{41}" "a b" 2)
  - regexReplaceAll "(?P<n>a)(\\pL{1,2})" "cabc" "${2}$n$$"
  - list (trunc -3 "aéb") (substr 1 3 "aéb") (abbrev 5 "abcdéfgh") (abbrevboth 5 9 "abcdefghijklmnopé")
  - list (repeat 2 "a") (indent 2 "a\nb") (replace "" "-" "aé") (splitn "," 2 "a,b,c") (trimAll "a" "aba")
  - list (wrap 5 "one twö three") (wrapWith 3 "|" "abcdéfg") (initials "a b") (nospace "a b") (plural "a" "b" 2)
  - list (snakecase "HTTPServer2xx") (camelcase "_my-API") (kebabcase "aB") (swapcase "aB") (title "a b")
  - list (clean "/../a//b") (dir "a/b") (base "a/") (ext "a.b")
  - urlParse "https://me:p%40ss@[::1]:8443/a%20b?q=1#top" | urlJoin
  - list (semverCompare "^1.2 || 3 - 4, !=3.x, ~0.1-0" "v1.9") (semver "1.2.3-rc.1+b").IncMinor
  - list (randInt 1 5) (randAlpha 2) (randBytes 2) (shuffle "aé") (randomChoice "a")
plan:
  - composite: {status: {size: 2, conditions: [{type: Own, status: "True", reason: Done}]}}
    conditions: [{type: Routed, status: 2, reason: Done, message: why, target: 2}, {type: Stalled, status: 3}]
    warnings: [careful]
    output: {log: [a, 1.5, null, true]}
    resources:
      first:
        apiVersion: v1
        kind: Secret
        metadata:
          name: a
          labels: {a: b}
          finalizers: [c]
          annotations: {plumbline.dev/prune: hold, plumbline.dev/ready-when: has(object.kind)}
        stringData: {a: b}
        data: {c: ZA==}
      second:
        apiVersion: apps/v1
        kind: Deployment
        metadata:
          generateName: b-
          namespace: other
          ownerReferences: [{apiVersion: v1, kind: A, name: a, uid: b, controller: false}]
          annotations: {plumbline.dev/depends-on: "first, third", plumbline.dev/prune: orphan}
        spec: {replicas: 2}
      third: {apiVersion: v1, kind: ConfigMap}
  - resources:
      only: {apiVersion: v1, kind: ConfigMap, metadata: {name: a, uid: b, resourceVersion: "1"}}
