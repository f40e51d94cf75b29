---
- name: Collect snapshots
  hosts: "{{ roce_host_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Collect snapshots
      ansible.builtin.import_role:
        name: rocehost.roce.rollout
        tasks_from: collect
