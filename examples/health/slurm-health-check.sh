#!/bin/sh
# Drains a node whose RoCE is not fit, and returns it to service once it is. A node that is out of
# service for any other reason is left alone. In slurm.conf:
#
#   HealthCheckProgram=/etc/slurm/slurm-health-check.sh
#   HealthCheckInterval=120
set -u

# Slurm passes on neither a PATH nor these variables, so edit the defaults here.
export PATH="${ROCE_PATH:-/usr/local/bin:/usr/bin:/bin}"
# What to do if roce-host cannot tell, as when a card hangs: drain or ignore.
unknown=${ROCE_UNKNOWN:-drain}
name=${SLURMD_NODENAME:-$(hostname -s)}

# A busy node may be slow, and Slurm allows a minute.
verdict=$(roce-host health --brief --deadline 20s)
status=$?
[ "$status:$unknown" = 2:ignore ] && exit 0

node=$(scontrol show node "$name") || exit 1
shows() {
    printf '%s\n' "$node" | grep -q "$@"
}
is_ours() {
    shows '^ *Reason=roce-host: '
}

if [ "$status" = 0 ]; then
    # Unlike RESUME, this leaves a node that is also down as it is.
    if is_ours && shows '^ *State=[^ ]*DRAIN'; then
        scontrol update NodeName="$name" State=UNDRAIN
    fi
elif is_ours || ! shows -E '^ *State=[^ ]*(DOWN|DRAIN|FAIL)'; then
    reason="roce-host: ${verdict:-no verdict, exit status $status}"
    # Setting the same reason again would lose the time at which the fault began.
    if ! { shows '^ *State=[^ ]*DRAIN' && shows -F "Reason=$reason ["; }; then
        scontrol update NodeName="$name" State=DRAIN Reason="$reason"
    fi
fi
