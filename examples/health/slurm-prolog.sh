#!/bin/sh
# Keeps a job off a node whose RoCE is not fit. In slurm.conf:
#
#   Prolog=/etc/slurm/slurm-prolog.sh
#   SchedulerParameters=nohold_on_prolog_fail
#
# Slurm drains a node whose prolog fails, and requeues the job. slurm-health-check.sh returns the
# node to service once it is fit.
set -u

# Slurm passes on neither a PATH nor these variables, so edit the defaults here.
export PATH="${ROCE_PATH:-/usr/local/bin:/usr/bin:/bin}"
# What to do if roce-host cannot tell, as when a card hangs: drain or ignore.
unknown=${ROCE_UNKNOWN:-drain}

verdict=$(roce-host health --brief)
status=$?
case $status:$unknown in
0:* | 2:ignore) exit 0 ;;
esac

# Slurm's own reason would be "Prolog error". A reason that the node has already is kept.
if node=$(scontrol show node "$SLURMD_NODENAME") &&
    ! printf '%s\n' "$node" | grep -Eq '^ *State=[^ ]*(DOWN|DRAIN|FAIL)'; then
    scontrol update NodeName="$SLURMD_NODENAME" State=DRAIN \
        Reason="roce-host: ${verdict:-no verdict, exit status $status}"
fi
exit 1
