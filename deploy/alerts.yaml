# Prometheus rules. Every instance reports the deployment's gauges alike, so they are joined with max.
groups:
  - name: onceward
    rules:
      - alert: OncewardDown
        expr: max by (deployment) (max_over_time(onceward_reachable[1d])) unless max by (deployment) (onceward_reachable)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No instance of {{ $labels.deployment }} is running. A halt of the whole deployment looks like this too."
          runbook: docs/runbook.md#no-instance-runs
      - alert: OncewardHalted
        expr: max by (deployment) (onceward_halts) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.deployment }} has halted rather than skip or repeat work."
          runbook: docs/runbook.md#halts
      - alert: OncewardServerAway
        expr: max by (deployment, server) (onceward_reachable) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No instance of {{ $labels.deployment }} reaches {{ $labels.server }}."
          runbook: docs/runbook.md#outages
      - alert: OncewardOutboxStuck
        expr: max by (deployment) (onceward_outbox_age_seconds) > 60
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.deployment }} commits, but does not publish."
          runbook: docs/runbook.md#the-outbox-grows-old
      - alert: OncewardBehind
        expr: |
          sum by (deployment) (max by (deployment, topic) (onceward_lag_records))
            > 60 * sum by (deployment) (rate(onceward_outcomes_total[2m]))
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.deployment }} has more than a minute of work waiting."
          runbook: docs/runbook.md#the-lag-grows
      - alert: OncewardUnknownOutcome
        expr: max by (deployment) (onceward_unknown_outcomes) > 0
        for: 15m
        labels: {severity: page}
        annotations:
          summary: "External calls of {{ $labels.deployment }} may or may not have happened, and their streams wait."
          runbook: docs/runbook.md#unknown-outcomes
      - alert: OncewardQuarantined
        expr: max by (deployment) (onceward_parked_records{state="quarantined"}) > 0
        labels: {severity: page}
        annotations:
          summary: "Records of {{ $labels.deployment }} will not be tried again by themselves, and their streams wait."
          runbook: docs/runbook.md#parked-records
      - alert: OncewardFailing
        expr: max by (deployment) (onceward_parked_records{state="retrying"}) > 0
        for: 3m
        labels: {severity: ticket}
        annotations:
          summary: "Handlers of {{ $labels.deployment }} keep failing."
          runbook: docs/runbook.md#parked-records
      - alert: OncewardDeadLetters
        expr: sum by (deployment) (increase(onceward_outcomes_total{outcome=~"invalid|unauthorized"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.deployment }} turns records away."
          runbook: docs/runbook.md#dead-letters
