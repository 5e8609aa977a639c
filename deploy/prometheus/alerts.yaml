# Example alerts for Postern. docs/telemetry.md describes the metrics.
groups:
  - name: postern
    rules:
      - alert: PosternCannotRecord
        expr: postern_record_writable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its record, and refuses every call."

      - alert: PosternDiskFilling
        expr: predict_linear(postern_state_free_bytes[1h], 86400) < 0 or postern_state_free_bytes < 100e6
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The state folder's disk on {{ $labels.instance }} is nearly full, or will be within a day."

      - alert: PosternPolicyNotLoaded
        expr: postern_policy_current == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turned down a new policy, and enforces an older one."

      - alert: PosternServerDown
        expr: postern_server_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach the server {{ $labels.server }}."

      - alert: PosternProposalWaiting
        expr: postern_proposals_oldest_pending_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "A call on {{ $labels.instance }} has waited more than an hour for a person."

      - alert: PosternOutcomeUnknown
        expr: postern_proposals_outcome_unknown > 0
        labels: {severity: warning}
        annotations:
          summary: "An approved call on {{ $labels.instance }} may or may not have run. Check its server."

      - alert: PosternManyDenials
        expr: sum without (server, mode, outcome) (increase(postern_calls_total{mode="deny"}[10m])) > 50
        labels: {severity: warning}
        annotations:
          summary: "Agents on {{ $labels.instance }} keep trying what they may not do."
