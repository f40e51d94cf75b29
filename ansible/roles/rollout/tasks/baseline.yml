---
- name: Record the baseline, unless it exists
  rocehost.roce.roce_host:
    operation: baseline
    baseline: "{{ roce_host_baseline or omit }}"
    devices: "{{ roce_host_devices }}"
    vfs: true
    executable: "{{ roce_host_executable }}"
  environment: "{{ roce_host_environment }}"
