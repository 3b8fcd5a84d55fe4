# Prometheus rules for Muster. docs/observing.md says what each metric means.
groups:
  - name: muster
    rules:
      - alert: MusterUnreachable
        expr: up{job="muster"} == 0
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"
          description: Check that it runs, and that the scraper's key has not expired.
      - alert: MusterNotReady
        expr: muster_ready == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} takes no work"
          description: It cannot use its store. /readyz and its log say why.
      - alert: MusterCommitsFail
        expr: increase(muster_commit_failures_total[5m]) > 0
        labels: { severity: page }
        annotations:
          summary: The store fails commits of {{ $labels.instance }}
          description: Check the disk, or the database.
      - alert: MusterCommitsAreSlow
        expr: histogram_quantile(0.99, rate(muster_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Commits of {{ $labels.instance }} take over 250 ms at p99
          description: The disk or the database is overloaded.
      - alert: MusterRefusesWork
        expr: rate(muster_tasks_refused_total[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} turns tasks away"
          description: It is at its capacity. Look for an agent with a long queue, or add a node.
      - alert: MusterWorkIsUnresolved
        # Every node of a cluster reports the same count.
        expr: max without (instance, pod) (muster_tasks_needing{need=~"unknown|failed_undo"}) > 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Tasks have unresolved work ({{ $labels.need }})
          description: The console's overview names each child. Find out what the agent did, and resolve it.
      - alert: MusterTaskIsDamaged
        expr: max without (instance, pod) (muster_tasks_needing{need="damaged"}) > 0
        labels: { severity: page }
        annotations:
          summary: Tasks are damaged, and have been set aside
          description: The console's overview names each. Run `muster ledger verify`, and restore a backup or erase them.
      - alert: MusterAuthenticationFails
        expr: rate(muster_auth_failures_total[5m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: More than one request a second fails to authenticate
          description: The log has their addresses. A caller's key may have expired, or someone may be guessing.
      - alert: MusterWaitsForPeople
        expr: max without (instance, pod) (muster_tasks_needing{need=~"approval|question"}) > 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: For four hours, there has always been a task that waits for a person ({{ $labels.need }})
          description: The console's overview lists them, oldest first.
      - alert: MusterTasksFail
        expr: |
          sum without (instance, pod, outcome) (rate(muster_tasks_total{outcome="failed"}[10m]))
            / sum without (instance, pod, outcome) (rate(muster_tasks_total[10m])) > 0.1
        for: 10m
        labels: { severity: page }
        annotations:
          summary: Over a tenth of the tasks of {{ $labels.plan }} fail
          description: The console's overview shows the latest failures, each with the child at fault.
      - alert: MusterAgentIsDown
        expr: max without (instance, pod) (muster_agent_down) == 1
        for: 2m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.agent }} cannot be reached"
          description: Its children wait until their deadlines; pause it to have them wait longer. Its page in the console has the last error.
      - alert: MusterAgentHasDrifted
        expr: max without (instance, pod) (muster_agent_drifted) == 1
        labels: { severity: page }
        annotations:
          summary: The card of {{ $labels.agent }} has changed
          description: Its present version, or its canary, gets no new work. Review the changes on its page in the console.
      - alert: MusterAgentAnswersBadly
        expr: |
          sum without (instance, pod, outcome) (rate(muster_attempts_total{outcome!~"accepted|canceled"}[10m]))
            / sum without (instance, pod, outcome) (rate(muster_attempts_total[10m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Over a fifth of the attempts at {{ $labels.agent }} are not accepted
          description: muster_attempts_total says whether they are invalid, failed or late.
      - alert: MusterAgentRefusesCancels
        expr: sum without (instance, pod) (increase(muster_cancels_refused_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.agent }} refused to stop"
          description: Work that was called off may still have its effect. It is watched, and becomes unresolved if it does not end.
