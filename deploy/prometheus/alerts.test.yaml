# Run with: promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: a healthy Postern raises nothing
    interval: 1m
    input_series:
      - {series: postern_record_writable, values: 1x60}
      - {series: postern_state_free_bytes, values: 9000000000-1000x60}
      - {series: postern_policy_current, values: 1x60}
      - {series: postern_server_up, values: 1x60}
      - {series: postern_proposals_oldest_pending_seconds, values: 0+30x60}
      - {series: postern_proposals_outcome_unknown, values: 0x60}
      - {series: 'postern_calls_total{mode="deny"}', values: 0+1x60}
      - {series: 'postern_calls_total{mode="allow"}', values: 0+1000x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}

  - name: each fault raises its alert
    interval: 1m
    input_series:
      - {series: postern_record_writable, values: 0x60}
      - {series: postern_state_free_bytes, values: 9000000000-10000000x60}
      - {series: postern_policy_current, values: 0x60}
      - {series: postern_server_up, values: 0x60}
      - {series: postern_proposals_oldest_pending_seconds, values: 600+60x60}
      - {series: postern_proposals_outcome_unknown, values: 1x60}
      - {series: 'postern_calls_total{mode="deny"}', values: 0+10x60}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{labels: "{}", value: 7}]
