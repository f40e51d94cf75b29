---
# A batch is confirmed whole or not at all. So a host's trouble is only noted at first, which keeps
# the others in the play until they have been rolled back.
- name: Change this batch
  environment: "{{ roce_host_environment }}"
  vars:
    roce_host_is_pending: "{{ roce_host_change.id | default(none) is not none }}"
    roce_host_is_reached: "{{ roce_host_reconnect is not failed and roce_host_reconnect is not unreachable }}"
    roce_host_bad: "{{ ansible_play_batch | map('extract', hostvars) | selectattr('roce_host_trouble') | map(attribute='inventory_hostname') }}"
  block:
    - name: Make the change, with a timer
      rocehost.roce.roce_host: &change
        operation: "{{ roce_host_operation }}"
        preset: "{{ roce_host_preset or omit }}"
        profile: "{{ lookup('ansible.builtin.file', roce_host_profile | ansible.builtin.realpath, rstrip=false) if roce_host_profile else omit }}"
        name: "{{ roce_host_name or roce_host_profile | basename or omit }}"
        settings: "{{ roce_host_settings }}"
        baseline: "{{ roce_host_baseline or omit }}"
        devices: "{{ roce_host_devices }}"
        vfs: "{{ roce_host_vfs }}"
        confirm_within: "{{ roce_host_confirm_seconds }}s"
        link_timeout: "{{ roce_host_link_seconds }}s"
        executable: "{{ roce_host_executable }}"
      # A connection that the change has cut may never answer.
      timeout: "{{ roce_host_confirm_seconds | int + 2 * roce_host_link_seconds | int }}"
      register: roce_host_change
      ignore_errors: true
      ignore_unreachable: true

    - name: Connect afresh
      ansible.builtin.wait_for_connection:
        timeout: "{{ roce_host_reconnect_seconds }}"
      register: roce_host_reconnect
      ignore_errors: true
      ignore_unreachable: true
      when: roce_host_is_pending

    - name: Verify that the settings hold
      rocehost.roce.roce_host: *change
      check_mode: true
      changed_when: false
      register: roce_host_recheck
      ignore_errors: true
      ignore_unreachable: true
      when: roce_host_is_pending and roce_host_is_reached

    - name: Run the site's own check # noqa: command-instead-of-shell
      ansible.builtin.shell: "{{ roce_host_verify }}"
      timeout: "{{ roce_host_confirm_seconds }}"
      changed_when: false
      register: roce_host_own_check
      ignore_errors: true
      ignore_unreachable: true
      when: roce_host_verify != "" and roce_host_is_pending and roce_host_is_reached

    - name: Note any trouble
      ansible.builtin.set_fact:
        roce_host_trouble: >-
          {{ (results | select('failed') + results | select('unreachable')) | map(attribute='msg', default='failed') | unique
             + (['the settings did not hold: ' ~ drift | unique | join(', ')] if drift else []) }}
      vars:
        results: "{{ [roce_host_change, roce_host_reconnect, roce_host_recheck, roce_host_own_check] }}"
        drift: "{{ roce_host_recheck.steps | default([]) | map(attribute='key') }}"

    - name: Roll a bad batch back
      rocehost.roce.roce_host:
        operation: rollback
        id: "{{ roce_host_change.id }}"
        link_timeout: "{{ roce_host_link_seconds }}s"
        executable: "{{ roce_host_executable }}"
      when: roce_host_is_pending and roce_host_is_reached and roce_host_bad | length > 0
      register: roce_host_rollback
      ignore_errors: true
      ignore_unreachable: true

    - name: Stop at a bad batch
      ansible.builtin.fail:
        msg: >-
          {{ roce_host_trouble | join('; ') or 'This batch is not kept, because of ' ~ roce_host_bad | join(', ') }}
          {{- '; the rollback failed: ' ~ roce_host_rollback.msg if roce_host_rollback is failed else '' }}
          {{- '; the host undoes an unconfirmed change by itself after ' ~ roce_host_confirm_seconds ~ ' s' if is_lost else '' }}
      vars:
        is_lost: "{{ not roce_host_is_reached or roce_host_change is unreachable or roce_host_rollback is unreachable }}"
      any_errors_fatal: true
      when: roce_host_bad | length > 0

    - name: Confirm
      rocehost.roce.roce_host:
        operation: confirm
        id: "{{ roce_host_change.id }}"
        executable: "{{ roce_host_executable }}"
      any_errors_fatal: true
      when: roce_host_is_pending
