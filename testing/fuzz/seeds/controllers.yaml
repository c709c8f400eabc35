selector: ["example.org/shard in (a, b),!tier", "a==b, c!=d,e notin(f),g"]
managed_fields:
  - desired: {metadata: {finalizers: [ours]}, spec: {ports: [{port: 80}]}, status: {conditions: [{type: New}]}}
    live:
      metadata:
        finalizers: [theirs, ours]
        managedFields:
          - manager: us
            operation: Apply
            fieldsV1:
              f:metadata: {f:finalizers: {'v:"ours"': {}}}
              f:spec: {f:ports: {'k:{"port":80}': {.: {}, f:port: {}}}, f:size: {}}
              f:status: {f:conditions: {'k:{"type":"Old"}': {}}}
      spec: {size: 2, ports: [{port: 443}, {port: 80, protocol: TCP}]}
      status: {conditions: [{type: Old}, {type: Theirs}]}
schedule:
  - "*/15 2,14 1-5 jan-DEC MON/2"
  - TZ=UTC 30 2 ? * 1-5
  - CRON_TZ=UTC 0 0 29 2 *
  - 0 0 L * 5#2
  - "@every 1h30m"
  - "@weekly"
export_query:
  - '.tags[] | select(.key == "k") | .value'
  - '.["a.b"]?.on // .tags[-1]."key"'
  - '.arn | split(":") | join("/") | length'
  - .tags | first | tostring
