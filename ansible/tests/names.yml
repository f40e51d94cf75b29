---
- name: Check how profiles are named, replaced and forgotten
  hosts: all
  gather_facts: false
  environment: "{{ roce_host_environment }}"
  tasks:
    - name: Site/frames
      rocehost.roce.roce_host:
        profile: "mtu = 9000\ncable_length = 30"

    - name: Marking
      rocehost.roce.roce_host:
        profile: tos = 106
      register: second

    - name: Site/frames # noqa: name[unique]
      rocehost.roce.roce_host:
        profile: cable_length = 30
      register: edited

    - name: Apply texts in a loop
      rocehost.roce.roce_host:
        profile: "{{ item }}"
      loop: [trust = 'dscp', accl.slow_restart = false]
      register: looped

    - name: Forget a name and a key, in check mode and for real, twice
      rocehost.roce.roce_host:
        operation: forget
        name: "{{ item[0].name | default(omit) }}"
        keys: "{{ item[0].words | default(omit) }}"
      check_mode: "{{ item[1] }}"
      loop: "{{ [{'name': 'task: Marking'}, {'words': ['cable_length']}] | product([true, false, true, false]) }}"
      register: forgotten

    - name: Compare
      ansible.builtin.assert:
        that:
          - second.given_up == [] and second.profiles | length == 2
          - second.profiles[1].hash == 'tos = 106' | hash('sha256')
          - edited.given_up == ['mtu'] and edited.steps | map(attribute='new') | unique == [1500]
          - edited.profiles | length == 2
          - looped.results[1].given_up == [] and looped.results[1].profiles | length == 4
          - forgotten.results | map(attribute='changed') == [true, true, false, false] * 2
          - "'task: Marking' not in forgotten.results[-1].profiles | map(attribute='name')"
