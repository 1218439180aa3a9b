# A second pair of eyes beside `gateway notify`. Every sweeper reports the same backlog, hence max.
groups:
  - name: ackfirst
    rules:
      - alert: AckfirstIngressDown
        expr: absent(up{job="ackfirst", role="serve"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No ingress is running, so no webhook is taken in.

      - alert: AckfirstNotStoring
        # A counter that has just appeared shows no increase.
        expr: |
          group by (source) (
            increase(gateway_refusals_total{reason=~"unavailable|overloaded"}[5m]) > 0
            or (gateway_refusals_total{reason=~"unavailable|overloaded"} unless gateway_refusals_total offset 5m)
          )
        labels: { severity: critical }
        annotations:
          summary: Requests to {{ $labels.source }} got 503. Run `gateway check`.

      - alert: AckfirstSlowAcks
        expr: histogram_quantile(0.99, sum by (le) (rate(gateway_ack_seconds_bucket[5m]))) > 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: One answer in a hundred takes over a second. Some senders give up after three.

      - alert: AckfirstDependencyDown
        expr: min by (dependency) (gateway_dependency_up) == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: A process cannot reach {{ $labels.dependency }}. Run `gateway check`.

      - alert: AckfirstSpillNotEmpty
        expr: max(gateway_spill_messages) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Acknowledged events wait in RabbitMQ for Postgres, and exist nowhere else.

      - alert: AckfirstJobsFailed
        expr: max by (consumer) (gateway_backlog_jobs{state="failed"}) > 0
        labels: { severity: warning }
        annotations:
          summary: Jobs have failed for good. Run `gateway events --consumer {{ $labels.consumer }} --status failed`.

      - alert: AckfirstJobsWaiting
        expr: |
          max by (consumer) (gateway_oldest_wait_seconds) > 600
          unless max by (consumer) (gateway_paused) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A due job of {{ $labels.consumer }} has waited over ten minutes. Run `gateway status`.

      - alert: AckfirstSweeperStopped
        expr: absent(time() - gateway_last_pass_timestamp_seconds{name="sweep"} < 120)
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: No sweeper has had a good pass for minutes, and the backlog's figures are stale.

      - alert: AckfirstNotifierStopped
        expr: absent(time() - gateway_last_pass_timestamp_seconds{name="notify"} < 120)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No notifier has had a good pass for minutes, so failures may go untold.
