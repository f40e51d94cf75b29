#!/bin/sh
# Sets RoCE up from a provisioning system's post-boot hook, and fails if the host is not ready.
# Run it as root on the booted host, not in an installer's chroot. Running it again changes nothing.
#
#   provisioning-hook.sh PRESET|PROFILE [SNAPSHOT]
#
# ROCE_CHECK may hold a command, such as a ping over the fabric. If it fails, the change is undone.
# A host that needs no such check needs no hook: put the profile in /etc/roce-host/profile.toml.
set -eu
profile=${1:?give a preset or a profile}
snapshot=${2:-}

roce-host apply "$profile" --verify "${ROCE_CHECK:-true}"

# For `roce-host fleet`.
if [ -n "$snapshot" ]; then
    roce-host snapshot -o "$snapshot"
fi
