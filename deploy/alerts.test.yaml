# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
tests:
  - name: two nodes that see the same trouble raise one alert, and a healthy plan none
    interval: 1m
    input_series:
      - { series: 'muster_tasks_needing{instance="a", need="unknown"}', values: 1x30 }
      - { series: 'muster_tasks_needing{instance="b", need="unknown"}', values: 1x30 }
      - { series: 'muster_tasks_needing{instance="a", need="approval"}', values: 1x30 }
      - { series: 'muster_tasks_needing{instance="a", need="damaged"}', values: 1x30 }
      - { series: 'muster_auth_failures_total{instance="a"}', values: 0+120x30 }
      - { series: 'muster_auth_failures_total{instance="b"}', values: 0+1x30 }
      - { series: 'muster_tasks_total{instance="a", plan="sick", outcome="failed"}', values: 0+1x30 }
      - { series: 'muster_tasks_total{instance="b", plan="sick", outcome="completed"}', values: 0+4x30 }
      - { series: 'muster_tasks_total{instance="a", plan="well", outcome="failed"}', values: 0+1x30 }
      - { series: 'muster_tasks_total{instance="b", plan="well", outcome="completed"}', values: 0+99x30 }
      - { series: 'muster_attempts_total{instance="a", agent="sick", outcome="invalid"}', values: 0+1x30 }
      - { series: 'muster_attempts_total{instance="a", agent="well", outcome="canceled"}', values: 0+1x30 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - labels: ALERTS{alertname="MusterWorkIsUnresolved", alertstate="firing", need="unknown", severity="page"}
            value: 1
          - labels: ALERTS{alertname="MusterTaskIsDamaged", alertstate="firing", need="damaged", severity="page"}
            value: 1
          - labels: ALERTS{alertname="MusterAuthenticationFails", alertstate="firing", instance="a", severity="warning"}
            value: 1
          - labels: ALERTS{alertname="MusterTasksFail", alertstate="firing", plan="sick", severity="page"}
            value: 1
          - labels: ALERTS{alertname="MusterAgentAnswersBadly", alertstate="firing", agent="sick", severity="warning"}
            value: 1
