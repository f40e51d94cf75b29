---
- name: Record a baseline
  hosts: "{{ roce_host_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Record a baseline
      ansible.builtin.import_role:
        name: rocehost.roce.rollout
        tasks_from: baseline
