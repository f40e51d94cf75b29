# Alerts on the output of `roce-host metrics`.
groups:
  - name: roce-host
    rules:
      - alert: RoceNodeUnfit
        expr: roce_host_health_findings{severity="fault"} > 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} is not fit for jobs: {{ $labels.code }}"

      - alert: RocePauseStorm
        expr: increase(roce_host_pause_storm_errors_total[5m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} stalled and kept its switch paused"

      - alert: RoceHeavyPause
        expr: rate(roce_host_rx_pause_seconds_total[5m]) > 0.05 or rate(roce_host_tx_pause_seconds_total[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} is paused {{ $value | humanizePercentage }} of the time"

      # A priority has pause counters only while it has PFC.
      - alert: RoceLosslessDiscards
        expr: increase(roce_host_rx_discards_total[5m]) > 0 and roce_host_tx_pause_frames_total
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} drops on lossless priority {{ $labels.priority }}"

      - alert: RoceCnpsNotSent
        expr: increase(roce_host_ecn_marks_total[5m]) > 10 and increase(roce_host_cnp_sent_total[5m]) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} does not answer ECN marks"

      - alert: RoceSettingsDrifted
        expr: roce_host_drifted_settings > 0 unless on (instance) roce_host_confirmation_pending == 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} {{ $labels.device }} differs from what is saved"

      - alert: RoceHostUnmanaged
        expr: roce_host_managed == 0
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} follows no profile"

      # `for` should outlast a rollout. `set` and `earlier` hold single values, and a restored baseline
      # has another hash on every host, so those are not versions.
      - alert: RoceProfileVersionsDiffer
        expr: |
          (count by (job, name) (count by (job, name, hash) (roce_host_profile_info{name!~"set|earlier"})) > 1)
            < count by (job, name) (roce_host_profile_info)
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: "Hosts follow {{ $value }} versions of {{ $labels.name }}"

      - alert: RocePartRefused
        expr: roce_host_refused_parts > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be given a part of its profile; `roce-host diff` says which"

      - alert: RoceChangeAbandoned
        expr: roce_host_change_abandoned == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a change that was neither finished nor undone"

      - alert: RoceUndoIncomplete
        expr: roce_host_undo_incomplete == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has a change that was not fully undone"

      - alert: RoceMetricsMissing
        expr: roce_host_readable == 0 or time() - roce_host_timestamp_seconds > 600
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has stale or incomplete RoCE metrics"
