---
- name: Install roce-host
  ansible.builtin.include_tasks: install.yml
  when: roce_host_install | bool

- name: Apply the profile
  ansible.builtin.import_tasks: change.yml
  vars:
    roce_host_operation: apply
  # Check mode installs nothing, so there may be no command to ask.
  when: not (ansible_check_mode and roce_host_was_missing | default(false))
