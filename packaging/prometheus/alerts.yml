# Alerts for Ebb's /metrics. Name this file under rule_files, and scrape with a job whose name starts with "ebb".
groups:
  - name: ebb
    rules:
      - alert: EbbDown
        expr: up{job=~"ebb.*"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      # A cache that evicts is meant to be full.
      - alert: EbbNearlyFull
        expr: >
          ebb_used_memory / (ebb_maxmemory > 0) > 0.8
          and on (job, instance) ebb_maxmemory_policy_info{value="noeviction"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is at {{ $value | humanizePercentage }} of maxmemory, and will refuse writes."

      - alert: EbbRefusingWrites
        expr: rate(ebb_oom_error_replies_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes for lack of memory."

      - alert: EbbQuotaRefusingWrites
        expr: rate(ebb_prefix_rule_refused_writes_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses writes under {{ $labels.prefix }}, which is at its quota."

      - alert: EbbExpiryStreamDropping
        expr: increase(ebb_expiry_stream_entries_dropped_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} drops entries of an expiry stream that no worker has acknowledged."

      # Among these, expiry-stream-backlog warns of a worker that has stopped, long before entries are dropped.
      - alert: EbbLiveFinding
        expr: >
          ebb_live_findings{level=~"warning|critical",
            id!~"out-of-memory|quota-reached|expiry-stream-dropping|cannot-persist|replica-link-down"}
        for: 1m
        labels: {severity: "{{ $labels.level }}"}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.id }}; its dashboard and ebb audit say more."

      - alert: EbbNotReady
        expr: ebb_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot answer reads correctly; /readyz says why."

      - alert: EbbSteadyEviction
        expr: rate(ebb_evicted_keys_total[2m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} evicts {{ $value | humanize }} keys a second."

      - alert: EbbHitRatioFalling
        expr: >
          rate(ebb_keyspace_hits_total[1h] offset 10m)
            / (rate(ebb_keyspace_hits_total[1h] offset 10m) + rate(ebb_keyspace_misses_total[1h] offset 10m) > 1)
          - rate(ebb_keyspace_hits_total[10m])
            / (rate(ebb_keyspace_hits_total[10m]) + rate(ebb_keyspace_misses_total[10m]) > 1)
          > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The hit ratio of {{ $labels.instance }} is more than ten points below that of the hour before."

      - alert: EbbExpiryBehind
        expr: ebb_expiry_lag_seconds > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} removes due keys {{ $value | humanizeDuration }} late."

      - alert: EbbTtlsWiped
        expr: increase(ebb_wiped_ttls_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A plain SET wipes TTLs on {{ $labels.instance }}; ebb audit says where."

      # A command has no series until its first call, which increase() cannot see.
      - alert: EbbKeysCommand
        expr: >
          increase(ebb_command_calls_total{command="keys"}[15m]) > 0
          or (ebb_command_calls_total{command="keys"} unless ebb_command_calls_total{command="keys"} offset 15m)
            and on (job, instance) ebb_version_info offset 15m
        labels: {severity: warning}
        annotations:
          summary: "KEYS was called on {{ $labels.instance }}; use SCAN or ebb sweep."

      # The other findings have alerts of their own, above.
      - alert: EbbAuditFinding
        expr: >
          ebb_audit_findings{level=~"warning|critical",
            id=~"no-maxmemory|limit-near-container|little-to-evict|missing-ttl|stray-ttl|batch-ahead"}
        for: 1m
        labels: {severity: "{{ $labels.level }}"}
        annotations:
          summary: >-
            The audit of {{ $labels.instance }} finds {{ $labels.id }}{{ with $labels.prefix }} under {{ . }}{{ end }};
            ebb audit has the fix.

      - alert: EbbCannotPersist
        expr: ebb_rdb_last_bgsave_status_info{value="err"} or ebb_aof_last_write_status_info{value="err"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its snapshot or its log."

      - alert: EbbReplicaDisconnected
        expr: ebb_master_link_up == 0 and on (job, instance) ebb_role_info{value="slave"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has no link to its primary."

      - alert: EbbRejectingClients
        expr: increase(ebb_rejected_connections_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns clients away, by maxclients or protected mode."
