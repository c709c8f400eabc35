# For `promtool test rules`: a healthy installation fires nothing, and a broken one fires what it should.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="plumbline", app_kubernetes_io_component="core"}', values: 1+0x90}
      - {series: 'process_start_time_seconds{job="plumbline", app_kubernetes_io_component="rbac-manager"}', values: 1+0x90}
      - {series: 'leader_election_master_status{job="plumbline", name="core", pod="a"}', values: 1+0x40 0+0x50}
      - {series: 'leader_election_master_status{job="plumbline", name="core", pod="b"}', values: 0+0x41 1+0x49}
      - {series: 'controller_runtime_reconcile_total{job="plumbline", controller="c", result="success"}', values: 9+0x90}
      - {series: 'controller_runtime_reconcile_errors_total{job="plumbline", controller="c"}', values: 3+0x90}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[90m])', eval_time: 90m, exp_samples: []}
  - interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="plumbline", app_kubernetes_io_component="rbac-manager"}', values: 1+0x90}
      - {series: 'leader_election_master_status{job="plumbline", name="core"}', values: 0+0x90}
      - {series: 'controller_runtime_reconcile_total{job="plumbline", controller="c", result="error"}', values: 0+2x90}
      - {series: 'controller_runtime_reconcile_errors_total{job="plumbline", controller="c"}', values: 0+2x90}
      - {series: 'plumbline_status_write_failures_total{job="plumbline", controller="c"}', values: 0+1x90}
      - {series: 'function_run_function_response_total{job="plumbline", function_name="f", grpc_code="OK"}', values: 0+1x90}
      - {series: 'function_run_function_response_total{job="plumbline", function_name="f", grpc_code="Unavailable"}', values: 0+1x90}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - {labels: '{alertname="PlumblineDown"}', value: 1}
          - {labels: '{alertname="PlumblineNoLeader"}', value: 1}
          - {labels: '{alertname="PlumblinePassesFailing"}', value: 1}
          - {labels: '{alertname="PlumblineStatusWritesFailing"}', value: 1}
          - {labels: '{alertname="PlumblineFunctionFailing"}', value: 1}
