---
- name: Roll a RoCE profile out
  hosts: "{{ roce_host_hosts | default('all') }}"
  become: true
  gather_facts: false
  serial: "{{ roce_host_batches | default([1, 5, 25]) }}"
  tasks:
    - name: Roll a RoCE profile out
      ansible.builtin.import_role:
        name: rocehost.roce.rollout
        tasks_from: main
