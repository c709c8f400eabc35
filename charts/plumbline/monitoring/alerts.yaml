# Prometheus reads this file as it is. The chart makes it a PrometheusRule, with its own selector for the job's.
groups:
  - name: plumbline
    rules:
      - alert: PlumblineDown
        expr: absent(process_start_time_seconds{job="plumbline", app_kubernetes_io_component="core"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Plumbline can be scraped.
          description: No status is being updated, and resources that a Usage protects cannot be deleted.
      - alert: PlumblineRbacManagerDown
        expr: absent(process_start_time_seconds{job="plumbline", app_kubernetes_io_component="rbac-manager"})
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: No replica of the RBAC manager can be scraped.
          description: New XRDs and providers get no rights, so they cannot work.
      - alert: PlumblineNoLeader
        expr: max by (namespace, name) (leader_election_master_status{job="plumbline"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}.
          description: Either they stand by for Crossplane or ACK, or they cannot write it. Their logs say which.
      - alert: PlumblineRestarting
        expr: changes(process_start_time_seconds{job="plumbline"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} has restarted {{ $value }} times in half an hour."
          description: It may be out of memory, or losing its Lease.
      - alert: PlumblineStatusWritesFailing
        expr: sum by (namespace, controller) (rate(plumbline_status_write_failures_total{job="plumbline"}[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.controller }} cannot write some objects' status."
          description: Their conditions are out of date and cannot say so. The log has the API server's answer.
      - alert: PlumblinePassesFailing
        expr: |
          sum by (namespace, controller) (rate(controller_runtime_reconcile_errors_total{job="plumbline"}[10m]))
            / sum by (namespace, controller) (rate(controller_runtime_reconcile_total{job="plumbline"}[10m])) > 0.5
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Most passes of {{ $labels.controller }} fail.
          description: Settled objects have no passes, so one failing object is enough. `plumb why` names it.
      - alert: PlumblineOverloaded
        expr: |
          histogram_quantile(0.9, sum by (namespace, controller, le) (
            rate(workqueue_queue_duration_seconds_bucket{job="plumbline"}[5m])
          )) > 3
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Objects of {{ $labels.controller }} wait {{ $value | humanizeDuration }} for their turn.
          description: Their status is late. Raise --max-concurrent-reconciles, give it more threads, or add a shard.
      - alert: PlumblineObjectsSlowed
        expr: |
          sum by (namespace, controller) (
            rate(circuit_breaker_events_total{job="plumbline", result="HalfOpenAllowed"}[5m])
          ) > 0.1
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Some objects of {{ $labels.controller }} change without end.
          description: Two writers may be fighting over a field, or a function's output may differ for equal input.
      - alert: PlumblineFunctionFailing
        expr: |
          sum by (namespace, function_name) (rate(function_run_function_response_total{job="plumbline", grpc_code!="OK"}[5m]))
            / sum by (namespace, function_name) (rate(function_run_function_response_total{job="plumbline"}[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.function_name }} fail."
          description: Composites that use it keep their children, and cannot be updated.
      - alert: PlumblineApiRequestsFailing
        expr: |
          sum by (namespace, host) (rate(rest_client_requests_total{job="plumbline", code=~"401|429|5..|<error>"}[5m]))
            / sum by (namespace, host) (rate(rest_client_requests_total{job="plumbline"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.host }} fail."
          description: The API server is unreachable or overloaded, or does not accept the credentials.
      - alert: PlumblineManagedResourcesNotSynced
        expr: |
          sum by (namespace, gvk) (
            crossplane_managed_resource_exists{job="plumbline"} - crossplane_managed_resource_synced{job="plumbline"}
          ) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} objects of {{ $labels.gvk }} are not Synced."
          description: They are failing or paused. `plumb why` says which.
      - alert: PlumblineXrdsNotServed
        expr: max by (namespace, shard, state) (plumbline_shard_xrds{job="plumbline", state=~"unserved|waiting"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} XRDs are {{ $labels.state }}, as shard {{ $labels.shard }} sees it."
          description: No running shard selects them, or the shard that had them has not let go.
      - alert: PlumblineShardPaused
        expr: max by (namespace, shard) (plumbline_shard_paused{job="plumbline"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Shard {{ $labels.shard }} stands still.
          description: It works only while the main Deployment leads, and has --xrd-selector.
