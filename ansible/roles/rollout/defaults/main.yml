---
# What to apply: a preset, or a TOML file on the control node, with any settings over it.
roce_host_preset: ""
roce_host_profile: ""
roce_host_settings: {}
# The name that the hosts save the file under, by default the file's own. It replaces its earlier version.
roce_host_name: ""
# Without devices, every port but the management path.
roce_host_devices: []
roce_host_vfs: false

# The baseline that tasks_from baseline records, and that tasks_from restore returns to.
roce_host_baseline: ""
# Where tasks_from collect puts the snapshots, on the control node.
roce_host_snapshots: "{{ lookup('ansible.builtin.env', 'PWD') }}/snapshots"

# A host undoes a change that is not confirmed within this time. It must cover a whole batch.
roce_host_confirm_seconds: 300
roce_host_reconnect_seconds: 60
roce_host_link_seconds: 60
# A shell command that must succeed on each host before its batch is confirmed.
roce_host_verify: ""

roce_host_install: true
# From the host's repositories, unless a .deb or .rpm on the control node is given.
roce_host_package: roce-host
roce_host_package_file: ""

roce_host_executable: roce-host
# Such as ROCE_HOST_SIM or ROCE_HOST_ROUTE.
roce_host_environment: {}
