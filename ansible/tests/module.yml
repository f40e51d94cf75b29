---
- name: Check what the module reports
  hosts: all
  gather_facts: false
  environment: "{{ roce_host_environment }}"
  tasks:
    - name: Apply values of every type, without saving them
      rocehost.roce.roce_host:
        settings: &settings {pfc: [3, 4], trust: dscp, pause: false, accl: {slow_restart: false}}
        once: true
      register: unsaved

    - name: Foresee that they would be saved
      rocehost.roce.roce_host:
        settings: *settings
      check_mode: true
      register: foreseen

    - name: Save them
      rocehost.roce.roce_host:
        settings: *settings
      register: saved

    - name: Roll that back twice
      rocehost.roce.roce_host:
        operation: rollback
        id: "{{ saved.id }}"
      loop: [1, 2]
      register: undone

    - name: Confirm too late
      rocehost.roce.roce_host:
        operation: confirm
        id: "{{ saved.id }}"
      register: late
      ignore_errors: true

    - name: Record a baseline twice
      rocehost.roce.roce_host:
        operation: baseline
        baseline: monday
      loop: [1, 2]
      register: recorded

    - name: Misspell a key
      rocehost.roce.roce_host:
        settings: {mtuu: 9000}
      register: misspelt
      ignore_errors: true

    - name: Compare
      ansible.builtin.assert:
        that:
          - unsaved is changed
          - (unsaved.steps | selectattr('key', '==', 'pfc') | first).new == [3, 4]
          - (unsaved.steps | selectattr('key', '==', 'accl.slow_restart') | first).new is false
          - foreseen is changed and foreseen.steps == []
          - saved is changed and saved.steps == []
          - undone.results | map(attribute='changed') == [true, false]
          - late is failed and 'too late' in late.msg
          - recorded.results | map(attribute='changed') == [true, false]
          - misspelt is failed and misspelt is not changed and misspelt.rc == 2 and 'did you mean' in misspelt.msg
