---
- name: Return to the baseline
  ansible.builtin.import_tasks: change.yml
  vars:
    roce_host_operation: restore
