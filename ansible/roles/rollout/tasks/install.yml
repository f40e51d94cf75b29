---
- name: Install from the repositories
  ansible.builtin.package:
    name: "{{ roce_host_package }}"
    state: present
  register: roce_host_from_repository
  any_errors_fatal: true
  when: roce_host_package_file == ""

- name: Install from a file
  any_errors_fatal: true
  when: roce_host_package_file != ""
  vars:
    roce_host_copy: "{{ roce_host_scratch.path }}/{{ roce_host_package_file | basename }}"
  block:
    # Check mode needs the file too, to compare versions.
    - name: Make a scratch folder
      ansible.builtin.tempfile:
        state: directory
      register: roce_host_scratch
      changed_when: false
      check_mode: false

    - name: Copy the package
      ansible.builtin.copy:
        src: "{{ roce_host_package_file | ansible.builtin.realpath }}"
        dest: "{{ roce_host_copy }}"
        mode: "0644"
      changed_when: false
      check_mode: false

    - name: Install the .deb
      ansible.builtin.apt:
        deb: "{{ roce_host_copy }}"
      register: roce_host_from_deb
      when: roce_host_package_file.endswith(".deb")

    - name: Install the .rpm
      ansible.builtin.dnf:
        name: "{{ roce_host_copy }}"
        state: present
        # As with a .deb, a file that the operator supplies needs no signature.
        disable_gpg_check: true
      register: roce_host_from_rpm
      when: not roce_host_package_file.endswith(".deb")
  always:
    - name: Remove the scratch folder
      ansible.builtin.file:
        path: "{{ roce_host_scratch.path }}"
        state: absent
      changed_when: false
      check_mode: false
      when: roce_host_scratch.path is defined

- name: Note whether the package had to be installed
  ansible.builtin.set_fact:
    roce_host_was_missing: "{{ [roce_host_from_repository, roce_host_from_deb, roce_host_from_rpm] | select('changed') | length > 0 }}"
