# For promtool test rules. Each series is a point a minute. The deployment "well" must raise nothing.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'onceward_reachable{deployment="well", server="kafka"}', values: 1x20}
      - {series: 'onceward_reachable{deployment="ill", server="kafka"}', values: 0x20}
      - {series: 'onceward_halts{deployment="well"}', values: 0x20}
      - {series: 'onceward_halts{deployment="ill"}', values: 1x20}
      - {series: 'onceward_outbox_age_seconds{deployment="well"}', values: 0.2x20}
      - {series: 'onceward_outbox_age_seconds{deployment="ill"}', values: 0+60x20}
      - {series: 'onceward_lag_records{deployment="well", topic="commands"}', values: 500x20}
      - {series: 'onceward_lag_records{deployment="ill", topic="commands"}', values: 500x20}
      - {series: 'onceward_outcomes_total{deployment="well", outcome="committed"}', values: 0+6000x20}
      - {series: 'onceward_outcomes_total{deployment="ill", outcome="committed"}', values: 0x20}
      - {series: 'onceward_outcomes_total{deployment="well", outcome="invalid"}', values: 7x20}
      - {series: 'onceward_outcomes_total{deployment="ill", outcome="invalid"}', values: 0+1x20}
      - {series: 'onceward_unknown_outcomes{deployment="well"}', values: 0x17 1x3}
      - {series: 'onceward_unknown_outcomes{deployment="ill"}', values: 1x20}
      - {series: 'onceward_parked_records{deployment="well", state="quarantined"}', values: 0x20}
      - {series: 'onceward_parked_records{deployment="ill", state="quarantined"}', values: 1x20}
      - {series: 'onceward_parked_records{deployment="well", state="retrying"}', values: 0x18 1x2}
      - {series: 'onceward_parked_records{deployment="ill", state="retrying"}', values: 1x20}
      - {series: 'onceward_reachable{deployment="gone", server="kafka"}', values: 1x5}
    promql_expr_test:
      - expr: count by (alertname, deployment) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="OncewardDown", deployment="gone"}', value: 1}
          - {labels: '{alertname="OncewardHalted", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardServerAway", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardOutboxStuck", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardBehind", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardUnknownOutcome", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardQuarantined", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardFailing", deployment="ill"}', value: 1}
          - {labels: '{alertname="OncewardDeadLetters", deployment="ill"}', value: 1}
