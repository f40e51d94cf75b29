---
- name: Make the folder on the control node # noqa: run-once[task] risky-file-permissions
  ansible.builtin.file:
    path: "{{ roce_host_snapshots }}"
    state: directory
  delegate_to: localhost
  become: false
  run_once: true

- name: Take a snapshot
  rocehost.roce.roce_host:
    operation: snapshot
    devices: "{{ roce_host_devices }}"
    vfs: "{{ roce_host_vfs }}"
    executable: "{{ roce_host_executable }}"
  environment: "{{ roce_host_environment }}"
  register: roce_host_taken
  ignore_errors: true
  ignore_unreachable: true

# A host that gave none gets a file that `roce-host fleet` reports as unreadable, so that it neither
# drops out nor passes with an old snapshot.
- name: Store it on the control node
  ansible.builtin.copy:
    content: "{{ roce_host_taken.snapshot | to_nice_json if is_taken else 'Not collected: ' ~ roce_host_taken.msg | to_json }}\n"
    dest: "{{ roce_host_snapshots }}/{{ inventory_hostname }}.json"
    mode: "0644"
  vars:
    is_taken: "{{ roce_host_taken.snapshot is defined }}"
  delegate_to: localhost
  become: false

- name: Report a host that gave no snapshot
  ansible.builtin.fail:
    msg: "{{ roce_host_taken.msg }}"
  when: roce_host_taken.snapshot is not defined
