# Example rules for Prometheus. Every API process reports the same gauges, hence the max.
groups:
  - name: tenure
    rules:
      - alert: TenureNotReady
        expr: max(tenure_ready) == 0 or absent(tenure_ready)
        for: 5m
        labels: { severity: critical }
        annotations: { summary: 'Temporal is unreachable, or no API or Temporal worker is running.' }
      - alert: TenurePaused
        expr: max(tenure_paused) == 1
        for: 30m
        labels: { severity: warning }
        annotations: { summary: 'Tenure is paused, and heals nothing: tenure get installation.' }
      - alert: TenureConfigurationWrong
        expr: tenure_config_last_reload_successful == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          {
            summary: '{{ $labels.instance }} runs with its last good configuration or certificate: tenure doctor.',
          }
      - alert: TenureRestartRequired
        expr: tenure_config_restart_required == 1
        for: 1h
        labels: { severity: info }
        annotations: { summary: '{{ $labels.instance }} takes a changed setting up only at a restart.' }
      - alert: TenureProviderUnreachable
        expr: max by (provider) (tenure_provider_up) == 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: 'Provider {{ $labels.provider }} cannot be relied on. Run tenure doctor.' }
      - alert: TenureMachineFailed
        expr: max by (provider) (tenure_machines{phase="Failed"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: 'Machines on {{ $labels.provider }} have failed, and hold their names.' }
      - alert: TenureMachineStuck
        expr: max by (phase) (tenure_oldest_wait_seconds) > 1800
        labels: { severity: warning }
        annotations:
          { summary: 'A {{ $labels.phase }} machine has waited for {{ $value | humanizeDuration }}.' }
      - alert: TenureMaintenanceStuck
        expr: max(tenure_oldest_maintenance_seconds) > 1800
        labels: { severity: warning }
        annotations: { summary: 'A drain or a reboot is blocked, or has failed: tenure get machines.' }
      - alert: TenureMachinesUnhealthy
        expr: max by (provider) (tenure_machines_unhealthy) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          { summary: 'Nodes or instances on {{ $labels.provider }} are down: tenure get machines.' }
      # A new pool has no ready machine either, so this waits for as long as a create may take by default.
      - alert: TenurePoolDegraded
        expr: >-
          max by (pool) (tenure_pool_machines{state="ready"})
          < max by (pool) (tenure_pool_machines{state="desired"})
        for: 20m
        labels: { severity: warning }
        annotations: { summary: 'The pool {{ $labels.pool }} has too few ready machines: tenure get pools.' }
      - alert: TenurePoolDown
        expr: >-
          max by (pool) (tenure_pool_machines{state="ready"}) == 0
          and max by (pool) (tenure_pool_machines{state="unhealthy"}) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: 'No machine of the pool {{ $labels.pool }} is ready: tenure get pools.' }
      - alert: TenureClusterUnreachable
        expr: max by (cluster) (tenure_cluster_up) == 0
        for: 10m
        labels: { severity: critical }
        annotations: { summary: 'The Nodes of {{ $labels.cluster }} cannot be read, so none is healed.' }
      - alert: TenureClusterStalled
        expr: max by (cluster) (tenure_cluster_stalled) > 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: 'The cluster {{ $labels.cluster }} needs a person: tenure get clusters.' }
      - alert: TenureSnapshotFailed
        expr: max by (cluster) (tenure_cluster_snapshot_failed) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          { summary: 'The last snapshot of {{ $labels.cluster }} has failed: tenure describe cluster.' }
      - alert: TenureSnapshotMissed
        expr: max by (cluster) (tenure_cluster_snapshot_overdue_seconds) > 3600
        labels: { severity: warning }
        annotations: { summary: 'The scheduled snapshot of {{ $labels.cluster }} is over an hour late.' }
      - alert: TenureHostQuarantined
        expr: max by (provider) (tenure_hosts{state="Quarantined"}) > 0
        for: 1h
        labels: { severity: info }
        annotations: { summary: 'Hosts of {{ $labels.provider }} could not be cleaned: tenure get hosts.' }
      - alert: TenureCreatesFailing
        expr: sum by (provider, reason) (increase(tenure_machine_failures_total[30m])) > 3
        labels: { severity: warning }
        annotations: { summary: 'Machines on {{ $labels.provider }} keep failing with {{ $labels.reason }}.' }
      - alert: TenureProviderErrors
        expr: >-
          sum by (provider) (rate(tenure_provider_errors_total[10m]))
          / sum by (provider) (rate(tenure_provider_call_duration_seconds_count[10m])) > 0.2
        for: 10m
        labels: { severity: warning }
        annotations: { summary: 'A fifth of the calls to {{ $labels.provider }} fail.' }
      - alert: TenureMachinesUnreadable
        expr: max(tenure_machines_unreadable) > 0
        for: 5m
        labels: { severity: critical }
        annotations: { summary: 'Tenure cannot read the record of a machine: tenure get machines.' }
      - alert: TenureResourcesUnreadable
        expr: max by (kind) (tenure_resources_unreadable) > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          { summary: 'Tenure cannot read the record of a {{ $labels.kind }}. The dashboard names it.' }
      - alert: TenureOrphans
        expr: max by (provider) (tenure_orphans) > 0
        for: 1h
        labels: { severity: info }
        annotations: { summary: 'Instances on {{ $labels.provider }} have no machine: tenure get orphans.' }
