# promtool test rules alerts.test.yml. Beside each series that must fire stands one that must not.
rule_files: [alerts.yml]

tests:
  - name: instances
    interval: 1m
    input_series:
      - {series: 'up{job="streamfuse", instance="gone"}', values: 1 0x30}
      - {series: 'up{job="streamfuse", instance="restarted"}', values: 1 0 1x30}
      - {series: 'streamfuse_ready{instance="waiting"}', values: 0x30}
      - {series: 'streamfuse_ready{instance="restored"}', values: 0 0 1x30}
      - {series: 'streamfuse_commits_total{instance="fenced", outcome="aborted"}', values: 0+2x30}
      - {series: 'streamfuse_commits_total{instance="rebalanced", outcome="aborted"}', values: 0x14 1x15}
    alert_rule_test:
      - alertname: StreamfuseDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamfuse, instance: gone}
            exp_annotations: {summary: "Prometheus cannot reach streamfuse."}
      - alertname: StreamfuseNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: waiting}
            exp_annotations: {summary: "waiting is not fusing. Its /readyz says why."}
      - alertname: StreamfuseAborting
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: fenced, outcome: aborted}
            exp_annotations: {summary: "fenced keeps aborting transactions."}

  - name: no instance at all
    interval: 1m
    alert_rule_test:
      - alertname: StreamfuseDown
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Prometheus cannot reach streamfuse."}

  - name: pace
    interval: 1m
    input_series:
      - {series: 'streamfuse_consumer_lag_records{job="slow"}', values: 20000+1000x30}
      - {series: 'streamfuse_consumer_lag_records{job="catching-up"}', values: 900000-10000x30}
      - {series: 'streamfuse_publish_delay_seconds_bucket{job="slow", le="5"}', values: 0+10x30}
      - {series: 'streamfuse_publish_delay_seconds_bucket{job="slow", le="15"}', values: 0+600x30}
      - {series: 'streamfuse_publish_delay_seconds_bucket{job="slow", le="+Inf"}', values: 0+600x30}
      - {series: 'streamfuse_publish_delay_seconds_bucket{job="quick", le="5"}', values: 0+600x30}
      - {series: 'streamfuse_publish_delay_seconds_bucket{job="quick", le="+Inf"}', values: 0+600x30}
    alert_rule_test:
      - alertname: StreamfuseFallingBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: {summary: "The backlog is large and not shrinking."}
      - alertname: StreamfuseSlowToPublish
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: slow}
            exp_annotations: {summary: "Fused values come more than 5 s after their reports."}

  - name: input
    interval: 1m
    input_series:
      - {series: 'streamfuse_ready{job="busy"}', values: 1x40}
      - {series: 'streamfuse_ready{job="idle"}', values: 1x40}
      - {series: 'streamfuse_ready{job="never-fed"}', values: 1x40}
      - {series: 'streamfuse_records_consumed_total{job="busy"}', values: 0+1000x40}
      - {series: 'streamfuse_records_consumed_total{job="idle"}', values: 500x40}
      - {series: 'streamfuse_records_rejected_total{job="busy", reason="value"}', values: 0+50x40}
      - {series: 'streamfuse_records_rejected_total{job="busy", reason="time"}', values: 0+1x40}
    alert_rule_test:
      - alertname: StreamfuseRejectingRecords
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: busy, reason: value}
            exp_annotations: {summary: "Over 1% of records are rejected for value."}
      - alertname: StreamfuseNoInput
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: idle}
            exp_annotations: {summary: "Reports have stopped coming."}
          - exp_labels: {severity: warning, job: never-fed}
            exp_annotations: {summary: "Reports have stopped coming."}

  - name: answers
    interval: 1m
    input_series:
      - {series: 'streamfuse_entities{job="a", status="ok"}', values: 60x30}
      - {series: 'streamfuse_entities{job="a", status="stale"}', values: 35x30}
      - {series: 'streamfuse_entities{job="a", status="disputed"}', values: 5x30}
      - {series: 'streamfuse_source_state{job="a", instance="1", source="buoy", state="stuck"}', values: 1x30}
      - {series: 'streamfuse_source_state{job="a", instance="2", source="buoy", state="stuck"}', values: 1x30}
      - {series: 'streamfuse_source_state{job="a", instance="1", source="metar", state="ok"}', values: 1x30}
    alert_rule_test:
      - alertname: StreamfuseValuesInDoubt
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, status: stale}
            exp_annotations: {summary: "Over a quarter of all entities are stale."}
      - alertname: StreamfuseSourceFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: info, job: a, source: buoy, state: stuck}
            exp_annotations: {summary: "Source buoy is stuck."}

  - name: proof
    interval: 1m
    input_series:
      - {series: 'streamfuse_proof_error{job="a", attribute="behind", method="streamfuse"}', values: 3x90}
      - {series: 'streamfuse_proof_error{job="a", attribute="behind", method="median"}', values: 2x90}
      - {series: 'streamfuse_proof_truths{job="a", attribute="behind"}', values: 500x90}
      - {series: 'streamfuse_proof_error{job="a", attribute="ahead", method="streamfuse"}', values: 1x90}
      - {series: 'streamfuse_proof_error{job="a", attribute="ahead", method="median"}', values: 2x90}
      - {series: 'streamfuse_proof_truths{job="a", attribute="ahead"}', values: 500x90}
      - {series: 'streamfuse_proof_error{job="a", attribute="young", method="streamfuse"}', values: 3x90}
      - {series: 'streamfuse_proof_error{job="a", attribute="young", method="median"}', values: 2x90}
      - {series: 'streamfuse_proof_truths{job="a", attribute="young"}', values: 10x90}
    alert_rule_test:
      - alertname: StreamfuseBehindMedian
        eval_time: 70m
        exp_alerts:
          - exp_labels: {severity: warning, job: a, attribute: behind}
            exp_annotations: {summary: "A plain median is nearer to the known truths of behind."}
