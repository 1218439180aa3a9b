# promtool test rules deploy/monitoring/rules.test.yaml
# Each case lists all the alerts that fire, so it also shows that the others are quiet.
rule_files: [rules.yaml]
tests:
  - name: a healthy gateway, with a paused backlog, stray requests, a restart and a short outage
    interval: 1m
    input_series:
      - &serve { series: 'up{job="ackfirst", role="serve", pod="a"}', values: 1x30 }
      - &sweep { series: 'gateway_last_pass_timestamp_seconds{name="sweep"}', values: 0+60x30 }
      - &notify { series: 'gateway_last_pass_timestamp_seconds{name="notify"}', values: 0+60x30 }
      - { series: 'up{job="ackfirst", role="serve", pod="b"}', values: 0x30 }
      - { series: 'gateway_oldest_wait_seconds{consumer="orders"}', values: 0+120x30 }
      - { series: 'gateway_paused{consumer="orders"}', values: 1x30 }
      - { series: 'gateway_backlog_jobs{consumer="orders", state="failed"}', values: 0x30 }
      - { series: 'gateway_backlog_jobs{consumer="orders", state="due"}', values: 900x30 }
      - { series: 'gateway_refusals_total{source="shop", reason="bad_signature"}', values: 0+5x30 }
      - { series: 'gateway_refusals_total{source="shop", reason="overloaded"}', values: 3x30 }
      - { series: 'gateway_dependency_up{dependency="postgres"}', values: 1x18 0 0 1x9 }
      - { series: gateway_spill_messages, values: 0x18 40 40 0x9 }
      - { series: 'gateway_ack_seconds_bucket{le="1.0"}', values: 0+100x30 }
      - { series: 'gateway_ack_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - { expr: &firing 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 20m, exp_samples: [] }

  - name: nothing runs
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AckfirstIngressDown"}', value: 1 }
          - { labels: '{alertname="AckfirstSweeperStopped"}', value: 1 }
          - { labels: '{alertname="AckfirstNotifierStopped"}', value: 1 }

  - name: Postgres is down, and the sweeper lives without a good pass
    interval: 1m
    input_series:
      - *serve
      - *notify
      - { series: 'gateway_last_pass_timestamp_seconds{name="sweep"}', values: 0x30 }
      - { series: 'gateway_dependency_up{dependency="postgres"}', values: 0x30 }
      - { series: 'gateway_dependency_up{dependency="rabbitmq"}', values: 1x30 }
      - { series: gateway_spill_messages, values: 0+10x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AckfirstDependencyDown"}', value: 1 }
          - { labels: '{alertname="AckfirstSpillNotEmpty"}', value: 1 }
          - { labels: '{alertname="AckfirstSweeperStopped"}', value: 1 }

  - name: slow answers, one source's first 503, and more of another's
    interval: 1m
    input_series:
      - *serve
      - *sweep
      - *notify
      - { series: 'gateway_refusals_total{source="shop", reason="unavailable"}', values: _x18 1x10 }
      - { series: 'gateway_refusals_total{source="crm", reason="overloaded"}', values: 1+1x30 }
      - { series: 'gateway_ack_seconds_bucket{le="1.0"}', values: 0+90x30 }
      - { series: 'gateway_ack_seconds_bucket{le="2.5"}', values: 0+100x30 }
      - { series: 'gateway_ack_seconds_bucket{le="+Inf"}', values: 0+100x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AckfirstNotStoring"}', value: 2 }
          - { labels: '{alertname="AckfirstSlowAcks"}', value: 1 }

  - name: two sweepers that report the same trouble make one alert each
    interval: 1m
    input_series:
      - *serve
      - *sweep
      - *notify
      - { series: 'gateway_backlog_jobs{consumer="orders", state="failed", pod="a"}', values: 2x30 }
      - { series: 'gateway_backlog_jobs{consumer="orders", state="failed", pod="b"}', values: 2x30 }
      - { series: 'gateway_oldest_wait_seconds{consumer="orders", pod="a"}', values: 0+60x30 }
      - { series: 'gateway_oldest_wait_seconds{consumer="orders", pod="b"}', values: 0+60x30 }
      - { series: 'gateway_paused{consumer="orders", pod="a"}', values: 0x30 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="AckfirstJobsFailed"}', value: 1 }
          - { labels: '{alertname="AckfirstJobsWaiting"}', value: 1 }
