# Tests of the shipped alerts, for `promtool test rules`.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: One process cannot take its file up, and another has been wrong only for a moment
    interval: 1m
    input_series:
      - { series: 'tenure_config_last_reload_successful{instance="a"}', values: 0+0x10 }
      - { series: 'tenure_config_last_reload_successful{instance="b"}', values: 0 0 1+0x8 }
    alert_rule_test:
      - eval_time: 6m
        alertname: TenureConfigurationWrong
        exp_alerts:
          - exp_labels: { instance: a, severity: warning }
            exp_annotations:
              { summary: 'a runs with its last good configuration or certificate: tenure doctor.' }
  - name: All Nodes of a pool are NotReady, and two APIs report it
    interval: 1m
    input_series:
      - { series: 'tenure_pool_machines{pool="apps",state="desired",instance="a"}', values: 3+0x30 }
      - { series: 'tenure_pool_machines{pool="apps",state="desired",instance="b"}', values: 3+0x30 }
      - { series: 'tenure_pool_machines{pool="apps",state="ready",instance="a"}', values: 0+0x30 }
      - { series: 'tenure_pool_machines{pool="apps",state="ready",instance="b"}', values: 0+0x30 }
      - { series: 'tenure_pool_machines{pool="apps",state="unhealthy",instance="a"}', values: 3+0x30 }
      - { series: 'tenure_machines_unhealthy{provider="one"}', values: 3+0x30 }
    alert_rule_test:
      - { eval_time: 4m, alertname: TenurePoolDown }
      - eval_time: 6m
        alertname: TenurePoolDown
        exp_alerts:
          - exp_labels: { pool: apps, severity: critical }
            exp_annotations: { summary: 'No machine of the pool apps is ready: tenure get pools.' }
      - eval_time: 16m
        alertname: TenureMachinesUnhealthy
        exp_alerts:
          - exp_labels: { provider: one, severity: warning }
            exp_annotations: { summary: 'Nodes or instances on one are down: tenure get machines.' }
      - eval_time: 21m
        alertname: TenurePoolDegraded
        exp_alerts:
          - exp_labels: { pool: apps, severity: warning }
            exp_annotations: { summary: 'The pool apps has too few ready machines: tenure get pools.' }

  - name: A pool that is coming up, and one that is scaled to zero, raise nothing
    interval: 1m
    input_series:
      - { series: 'tenure_pool_machines{pool="new",state="desired"}', values: 3+0x30 }
      - { series: 'tenure_pool_machines{pool="new",state="ready"}', values: 0+0x10 3+0x20 }
      - { series: 'tenure_pool_machines{pool="new",state="unhealthy"}', values: 0+0x30 }
      - { series: 'tenure_pool_machines{pool="idle",state="desired"}', values: 0+0x30 }
      - { series: 'tenure_pool_machines{pool="idle",state="ready"}', values: 0+0x30 }
      - { series: 'tenure_pool_machines{pool="idle",state="unhealthy"}', values: 0+0x30 }
    alert_rule_test:
      - { eval_time: 10m, alertname: TenurePoolDown }
      - { eval_time: 25m, alertname: TenurePoolDegraded }

  - name: A maintenance drain is blocked
    interval: 1m
    input_series:
      - { series: tenure_oldest_maintenance_seconds, values: 0+60x40 }
    alert_rule_test:
      - { eval_time: 29m, alertname: TenureMaintenanceStuck }
      - eval_time: 31m
        alertname: TenureMaintenanceStuck
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              { summary: 'A drain or a reboot is blocked, or has failed: tenure get machines.' }

  - name: A cluster cannot be read, another needs a person, and a host is quarantined
    interval: 1m
    input_series:
      - { series: 'tenure_cluster_up{cluster="prod"}', values: 0+0x70 }
      - { series: 'tenure_cluster_up{cluster="test"}', values: 1+0x70 }
      - { series: 'tenure_cluster_stalled{cluster="test"}', values: 1+0x70 }
      - { series: 'tenure_hosts{provider="racks",state="Quarantined"}', values: 1+0x70 }
    alert_rule_test:
      - eval_time: 11m
        alertname: TenureClusterUnreachable
        exp_alerts:
          - exp_labels: { cluster: prod, severity: critical }
            exp_annotations: { summary: 'The Nodes of prod cannot be read, so none is healed.' }
      - eval_time: 16m
        alertname: TenureClusterStalled
        exp_alerts:
          - exp_labels: { cluster: test, severity: warning }
            exp_annotations: { summary: 'The cluster test needs a person: tenure get clusters.' }
      - eval_time: 61m
        alertname: TenureHostQuarantined
        exp_alerts:
          - exp_labels: { provider: racks, severity: info }
            exp_annotations: { summary: 'Hosts of racks could not be cleaned: tenure get hosts.' }

  - name: The record of a pool cannot be read
    interval: 1m
    input_series:
      - { series: 'tenure_resources_unreadable{kind="pool"}', values: 1+0x10 }
      - { series: 'tenure_resources_unreadable{kind="host"}', values: 0+0x10 }
    alert_rule_test:
      - eval_time: 6m
        alertname: TenureResourcesUnreadable
        exp_alerts:
          - exp_labels: { kind: pool, severity: critical }
            exp_annotations: { summary: 'Tenure cannot read the record of a pool. The dashboard names it.' }

  - name: Someone forgets to resume
    interval: 1m
    input_series:
      - { series: tenure_paused, values: 1+0x40 }
    alert_rule_test:
      - { eval_time: 29m, alertname: TenurePaused }
      - eval_time: 31m
        alertname: TenurePaused
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations: { summary: 'Tenure is paused, and heals nothing: tenure get installation.' }

  - name: The snapshots of one cluster fail, and those of another do not come
    interval: 1m
    input_series:
      - { series: 'tenure_cluster_snapshot_failed{cluster="prod"}', values: 1+0x70 }
      - { series: 'tenure_cluster_snapshot_overdue_seconds{cluster="test"}', values: 0+60x70 }
    alert_rule_test:
      - { eval_time: 14m, alertname: TenureSnapshotFailed }
      - eval_time: 16m
        alertname: TenureSnapshotFailed
        exp_alerts:
          - exp_labels: { cluster: prod, severity: warning }
            exp_annotations: { summary: 'The last snapshot of prod has failed: tenure describe cluster.' }
      - { eval_time: 59m, alertname: TenureSnapshotMissed }
      - eval_time: 62m
        alertname: TenureSnapshotMissed
        exp_alerts:
          - exp_labels: { cluster: test, severity: warning }
            exp_annotations: { summary: 'The scheduled snapshot of test is over an hour late.' }
