# Give each --name its own job, starting with "streamfuse". Each alert's causes are in docs/troubleshooting.md.
groups:
  - name: streamfuse
    rules:
      - alert: StreamfuseDown
        expr: up{job=~"streamfuse.*"} == 0 or absent(up{job=~"streamfuse.*"})
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "Prometheus cannot reach streamfuse."}

      - alert: StreamfuseNotReady
        expr: streamfuse_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} is not fusing. Its /readyz says why."}

      - alert: StreamfuseFallingBehind
        expr: |
          sum by (job) (streamfuse_consumer_lag_records) > 10000
          and sum by (job) (deriv(streamfuse_consumer_lag_records[5m])) >= 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The backlog is large and not shrinking."}

      - alert: StreamfuseSlowToPublish
        expr: histogram_quantile(0.99, sum by (job, le) (rate(streamfuse_publish_delay_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Fused values come more than 5 s after their reports."}

      - alert: StreamfuseAborting
        expr: increase(streamfuse_commits_total{outcome="aborted"}[10m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} keeps aborting transactions."}

      - alert: StreamfuseRejectingRecords
        expr: |
          sum by (job, reason) (rate(streamfuse_records_rejected_total[5m]))
          / on (job) group_left sum by (job) (rate(streamfuse_records_consumed_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Over 1% of records are rejected for {{ $labels.reason }}."}

      - alert: StreamfuseNoInput
        expr: |
          sum by (job) (streamfuse_ready) > 0
          unless sum by (job) (rate(streamfuse_records_consumed_total[15m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Reports have stopped coming."}

      - alert: StreamfuseValuesInDoubt
        expr: |
          sum by (job, status) (streamfuse_entities{status=~"stale|disputed"})
          / on (job) group_left sum by (job) (streamfuse_entities) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over a quarter of all entities are {{ $labels.status }}."}

      - alert: StreamfuseSourceFailing
        expr: max by (job, attribute, source, state) (streamfuse_source_state{state=~"silent|stuck"}) == 1
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Source {{ $labels.source }} is {{ $labels.state }}."}

      - alert: StreamfuseBehindMedian
        expr: |
          max by (job, attribute) (streamfuse_proof_error{method="streamfuse"})
          > 1.05 * max by (job, attribute) (streamfuse_proof_error{method="median"})
          and max by (job, attribute) (streamfuse_proof_truths) >= 100
        for: 1h
        labels: {severity: warning}
        annotations: {summary: "A plain median is nearer to the known truths of {{ or $labels.attribute \"the input\" }}."}
