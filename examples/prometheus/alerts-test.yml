# Each alert fires for the host `bad` and not for `good`: promtool test rules alerts-test.yml
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - series: 'roce_host_health_findings{instance="bad",device="eth0",code="link-down",severity="fault"}'
        values: 1+0x30
      - series: 'roce_host_health_findings{instance="good",device="eth0",code="link-down",severity="waived"}'
        values: 1+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceNodeUnfit
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, code: link-down, severity: critical }
            exp_annotations: { summary: "bad eth0 is not fit for jobs: link-down" }
  - interval: 1m
    input_series:
      - series: 'roce_host_pause_storm_errors_total{instance="bad",device="eth0"}'
        values: 0+1x30
      - series: 'roce_host_pause_storm_errors_total{instance="good",device="eth0"}'
        values: 4+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RocePauseStorm
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, severity: critical }
            exp_annotations: { summary: "bad eth0 stalled and kept its switch paused" }
  - interval: 1m
    input_series:
      - series: 'roce_host_rx_pause_seconds_total{instance="bad",device="eth0",priority="3"}'
        values: 0+15x30
      - series: 'roce_host_tx_pause_seconds_total{instance="good",device="eth0",priority="3"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceHeavyPause
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, priority: 3, severity: warning }
            exp_annotations: { summary: "bad eth0 is paused 25% of the time" }
  - interval: 1m
    input_series:
      - series: 'roce_host_rx_discards_total{instance="bad",device="eth0",priority="3"}'
        values: 0+1x30
      - series: 'roce_host_tx_pause_frames_total{instance="bad",device="eth0",priority="3"}'
        values: 0+0x30
      - series: 'roce_host_rx_discards_total{instance="good",device="eth0",priority="0"}'
        values: 0+1x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceLosslessDiscards
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, priority: 3, severity: critical }
            exp_annotations: { summary: "bad eth0 drops on lossless priority 3" }
  - interval: 1m
    input_series:
      - series: 'roce_host_ecn_marks_total{instance="bad",device="eth0"}'
        values: 0+99x30
      - series: 'roce_host_cnp_sent_total{instance="bad",device="eth0"}'
        values: 0+0x30
      - series: 'roce_host_ecn_marks_total{instance="good",device="eth0"}'
        values: 0+99x30
      - series: 'roce_host_cnp_sent_total{instance="good",device="eth0"}'
        values: 0+9x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceCnpsNotSent
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, severity: warning }
            exp_annotations: { summary: "bad eth0 does not answer ECN marks" }
  - interval: 1m
    input_series:
      - series: 'roce_host_drifted_settings{instance="bad",device="eth0"}'
        values: 1+0x30
      - series: 'roce_host_drifted_settings{instance="good",device="eth0"}'
        values: 1+0x30
      - series: 'roce_host_confirmation_pending{instance="good"}'
        values: 1+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceSettingsDrifted
        exp_alerts:
          - exp_labels: { instance: bad, device: eth0, severity: warning }
            exp_annotations: { summary: "bad eth0 differs from what is saved" }
  - interval: 1m
    input_series:
      - series: 'roce_host_change_abandoned{instance="bad"}'
        values: 1+0x30
      - series: 'roce_host_change_abandoned{instance="good"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceChangeAbandoned
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: "bad has a change that was neither finished nor undone" }
  - interval: 1m
    input_series:
      - series: 'roce_host_timestamp_seconds{instance="bad"}'
        values: 0+0x30
      - series: 'roce_host_timestamp_seconds{instance="good"}'
        values: 0+60x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceMetricsMissing
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "bad has stale or incomplete RoCE metrics" }
  - interval: 1m
    input_series:
      - series: 'roce_host_undo_incomplete{instance="bad"}'
        values: 1+0x30
      - series: 'roce_host_undo_incomplete{instance="good"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RoceUndoIncomplete
        exp_alerts:
          - exp_labels: { instance: bad, severity: critical }
            exp_annotations: { summary: "bad has a change that was not fully undone" }
  - interval: 1m
    input_series:
      - series: 'roce_host_managed{instance="bad"}'
        values: 0+0x90
      - series: 'roce_host_managed{instance="good"}'
        values: 0+0x30 1+0x60
    alert_rule_test:
      - eval_time: 80m
        alertname: RoceHostUnmanaged
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "bad follows no profile" }
  - interval: 1m
    input_series:
      - series: 'roce_host_refused_parts{instance="bad"}'
        values: 1+0x30
      - series: 'roce_host_refused_parts{instance="good"}'
        values: 0+0x30
    alert_rule_test:
      - eval_time: 25m
        alertname: RocePartRefused
        exp_alerts:
          - exp_labels: { instance: bad, severity: warning }
            exp_annotations: { summary: "bad cannot be given a part of its profile; `roce-host diff` says which" }
  - interval: 5m
    input_series:
      - series: 'roce_host_profile_info{instance="a",name="bad.toml",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="b",name="bad.toml",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="c",name="bad.toml",hash="2"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="a",name="good.toml",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="b",name="good.toml",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="c",name="good.toml",hash="2"}'
        values: _x60 1+0x30
      - series: 'roce_host_profile_info{instance="a",name="set",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="b",name="set",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="c",name="set",hash="2"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="a",name="monday",hash="1"}'
        values: 1+0x90
      - series: 'roce_host_profile_info{instance="b",name="monday",hash="2"}'
        values: 1+0x90
    alert_rule_test:
      - eval_time: 7h
        alertname: RoceProfileVersionsDiffer
        exp_alerts:
          - exp_labels: { name: bad.toml, severity: warning }
            exp_annotations: { summary: "Hosts follow 2 versions of bad.toml" }
