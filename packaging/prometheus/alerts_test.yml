# For `promtool test rules`. Each alert is quiet at one time, and at another fires for instance a alone.
rule_files: [alerts.yml]
tests:
  - name: EbbDown
    interval: 1m
    input_series:
      - series: 'up{instance="a",job="ebb"}'
        values: 1x5 0x5
      - series: 'up{instance="b",job="node"}'
        values: 0x10
    alert_rule_test:
      - {alertname: EbbDown, eval_time: 5m}
      - alertname: EbbDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {instance: a, job: ebb, severity: critical}
            exp_annotations:
              summary: a does not answer.

  - name: EbbNearlyFull
    interval: 1m
    input_series:
      - series: 'ebb_used_memory{instance="a"}'
        values: 50x9 90x9
      - series: 'ebb_maxmemory{instance="a"}'
        values: 100x19
      - series: 'ebb_maxmemory_policy_info{instance="a",value="noeviction"}'
        values: 1x19
      - series: 'ebb_used_memory{instance="b"}'
        values: 99x19
      - series: 'ebb_maxmemory{instance="b"}'
        values: 100x19
      - series: 'ebb_maxmemory_policy_info{instance="b",value="allkeys-lru"}'
        values: 1x19
      - series: 'ebb_used_memory{instance="c"}'
        values: 99x19
      - series: 'ebb_maxmemory{instance="c"}'
        values: 0x19
      - series: 'ebb_maxmemory_policy_info{instance="c",value="noeviction"}'
        values: 1x19
    alert_rule_test:
      - {alertname: EbbNearlyFull, eval_time: 12m}
      - alertname: EbbNearlyFull
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a is at 90% of maxmemory, and will refuse writes.

  - name: EbbRefusingWrites
    interval: 1m
    input_series:
      - series: 'ebb_oom_error_replies_total{instance="a"}'
        values: 0x5 3x5
    alert_rule_test:
      - {alertname: EbbRefusingWrites, eval_time: 5m}
      - alertname: EbbRefusingWrites
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: a refuses writes for lack of memory.

  - name: EbbSteadyEviction
    interval: 1m
    input_series:
      - series: 'ebb_evicted_keys_total{instance="a"}'
        values: 0+600x20
      - series: 'ebb_evicted_keys_total{instance="b"}'
        values: 0x2 90000x18
    alert_rule_test:
      - {alertname: EbbSteadyEviction, eval_time: 10m}
      - alertname: EbbSteadyEviction
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a evicts 10 keys a second.

  - name: EbbHitRatioFalling
    interval: 1m
    input_series:
      - series: 'ebb_keyspace_hits_total{instance="a"}'
        values: 0+900x80 72500+500x20
      - series: 'ebb_keyspace_misses_total{instance="a"}'
        values: 0+100x80 8500+500x20
      - series: 'ebb_keyspace_hits_total{instance="b"}'
        values: 0+9x80 720x20
      - series: 'ebb_keyspace_misses_total{instance="b"}'
        values: 0+1x80 90+10x20
    alert_rule_test:
      - {alertname: EbbHitRatioFalling, eval_time: 80m}
      - alertname: EbbHitRatioFalling
        eval_time: 92m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: The hit ratio of a is more than ten points below that of the hour before.

  - name: EbbExpiryBehind
    interval: 1m
    input_series:
      - series: 'ebb_expiry_lag_seconds{instance="a"}'
        values: 0.002x5 4x5
    alert_rule_test:
      - {alertname: EbbExpiryBehind, eval_time: 7m}
      - alertname: EbbExpiryBehind
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a removes due keys 4s late.

  - name: EbbTtlsWiped
    interval: 1m
    input_series:
      - series: 'ebb_wiped_ttls_total{instance="a"}'
        values: 7x5 8x5
    alert_rule_test:
      - {alertname: EbbTtlsWiped, eval_time: 5m}
      - alertname: EbbTtlsWiped
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: A plain SET wipes TTLs on a; ebb audit says where.

  - name: EbbKeysCommand
    interval: 1m
    input_series:
      - series: 'ebb_version_info{instance="a"}'
        values: 1x60
      - series: 'ebb_command_calls_total{instance="a",command="keys"}'
        values: _x20 1x40
      - series: 'ebb_version_info{instance="b"}'
        values: 1x60
      - series: 'ebb_command_calls_total{instance="b",command="keys"}'
        values: 5x60
    alert_rule_test:
      - {alertname: EbbKeysCommand, eval_time: 40m}
      - alertname: EbbKeysCommand
        eval_time: 22m
        exp_alerts:
          - exp_labels: {instance: a, command: keys, severity: warning}
            exp_annotations:
              summary: KEYS was called on a; use SCAN or ebb sweep.

  - name: EbbAuditFinding
    interval: 1m
    input_series:
      - series: 'ebb_audit_findings{instance="a",id="batch-ahead",level="warning",prefix="otp:"}'
        values: _x5 1x5
      - series: 'ebb_audit_findings{instance="a",id="missing-ttl",level="notice",prefix="user:"}'
        values: 1x10
    alert_rule_test:
      - {alertname: EbbAuditFinding, eval_time: 4m}
      - alertname: EbbAuditFinding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, id: batch-ahead, level: warning, prefix: "otp:", severity: warning}
            exp_annotations:
              summary: "The audit of a finds batch-ahead under otp:; ebb audit has the fix."

  - name: EbbCannotPersist
    interval: 1m
    input_series:
      - series: 'ebb_aof_last_write_status_info{instance="a",value="ok"}'
        values: 1x4 stale
      - series: 'ebb_aof_last_write_status_info{instance="a",value="err"}'
        values: _x5 1x5
    alert_rule_test:
      - {alertname: EbbCannotPersist, eval_time: 4m}
      - alertname: EbbCannotPersist
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, value: err, severity: critical}
            exp_annotations:
              summary: a cannot write its snapshot or its log.

  - name: EbbRejectingClients
    interval: 1m
    input_series:
      - series: 'ebb_rejected_connections_total{instance="a"}'
        values: 2x5 9x5
    alert_rule_test:
      - {alertname: EbbRejectingClients, eval_time: 5m}
      - alertname: EbbRejectingClients
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a turns clients away, by maxclients or protected mode.

  - name: EbbReplicaDisconnected
    interval: 1m
    input_series:
      - series: 'ebb_master_link_up{instance="a"}'
        values: 1x5 0x9
      - series: 'ebb_role_info{instance="a",value="slave"}'
        values: 1x15
      - series: 'ebb_master_link_up{instance="b"}'
        values: 0x15
      - series: 'ebb_role_info{instance="b",value="master"}'
        values: 1x15
    alert_rule_test:
      - {alertname: EbbReplicaDisconnected, eval_time: 8m}
      - alertname: EbbReplicaDisconnected
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a has no link to its primary.

  - name: EbbQuotaRefusingWrites
    interval: 1m
    input_series:
      - series: 'ebb_prefix_rule_refused_writes_total{instance="a",prefix="search:"}'
        values: 0x5 9x5
    alert_rule_test:
      - {alertname: EbbQuotaRefusingWrites, eval_time: 5m}
      - alertname: EbbQuotaRefusingWrites
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, prefix: "search:", severity: critical}
            exp_annotations:
              summary: "a refuses writes under search:, which is at its quota."

  - name: EbbExpiryStreamDropping
    interval: 1m
    input_series:
      - series: 'ebb_expiry_stream_entries_dropped_total{instance="a"}'
        values: 0x5 9x5
    alert_rule_test:
      - {alertname: EbbExpiryStreamDropping, eval_time: 5m}
      - alertname: EbbExpiryStreamDropping
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a drops entries of an expiry stream that no worker has acknowledged."

  - name: EbbLiveFinding
    interval: 1m
    input_series:
      - series: 'ebb_live_findings{instance="a",id="expiry-stream-backlog",level="warning"}'
        values: _x5 1x5
    alert_rule_test:
      - {alertname: EbbLiveFinding, eval_time: 4m}
      - alertname: EbbLiveFinding
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: a, id: expiry-stream-backlog, level: warning, severity: warning}
            exp_annotations:
              summary: "a reports expiry-stream-backlog; its dashboard and ebb audit say more."

  - name: EbbNotReady
    interval: 1m
    input_series:
      - series: 'ebb_ready{instance="a"}'
        values: 1x5 0x9
    alert_rule_test:
      - {alertname: EbbNotReady, eval_time: 8m}
      - alertname: EbbNotReady
        eval_time: 12m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a cannot answer reads correctly; /readyz says why."
