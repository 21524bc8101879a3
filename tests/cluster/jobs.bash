# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Jobs that run until a test lets them go, for files that "load helpers".

# Notes the GPUs that it can open, once for each time that the job starts.
# shellcheck disable=SC2016 # the job's variables
HOLD_SCRIPT='echo $(gpus-open | sort) >>started.$SLURM_JOB_ID
until [ -e /home/release.$SLURM_JOB_ID ]; do sleep 0.1; done'

# hold USER SBATCH-ARGUMENT...: prints the job's id.
hold() {
    submit "$@" --wrap "$HOLD_SCRIPT"
}

starts() {
    cat "$HOTGRES_LAB"/home/*/"started.$1"
}

start_count() {
    starts "$1" | wc -l
}

# wait_started JOB [TIMES]
wait_started() {
    wait_for prints "${2:-1}" start_count "$1"
}

# Prints the UUIDs that a held job could open when it last started.
gpus_of() {
    starts "$1" | tail -n 1
}

# Prints the types of some UUIDs, as the simulator knows them.
types_of() {
    fabric "[.devices[], .others[] | select(.uuid as \$uuid |
        \"$*\" | split(\" \") | index(\$uuid)).type] | sort | join(\" \")"
}

release() {
    local job
    for job; do
        touch "$HOTGRES_LAB/home/release.$job"
    done
}

finish() {
    release "$1"
    wait_job "$1" COMPLETED
}

# The scheduler has looked at the job, and found no room for it.
wait_blocked() {
    wait_for prints 'PENDING Resources' as root squeue --noheader --jobs="$1" \
        --format='%T %r'
}

# wait_frozen NODE JOB: slurmd carries out a suspension some time later.
wait_frozen() {
    wait_for on "$1" sh -c "find /sys/fs/cgroup/ -path '*/job_$2/*' \
        '(' -name freezer.state -o -name cgroup.freeze ')' -exec cat {} + | grep -Ex 'FROZEN|1'"
}

# When srun returns, Slurm may still count its job's GPUs as taken.
wait_none_completing() {
    wait_for prints '' as root squeue --noheader --states=COMPLETING
}

wait_pool_idle() {
    wait_for prints '[]' devices \
        '[.devices[] | select(.state != "free" and .state != "warm" or
            .jobs != [])]'
}

assert_refused() {
    local said
    if said=$(submit alice "$@" --wrap true 2>&1); then
        echo "accepted: $*" >&2
        return 1
    fi
    assert_contains "$said" 'Requested node configuration is not available'
}

# A task that judges for itself: it checks its GPUs, and locks them against others.
write_task() {
    cat >"$HOTGRES_LAB/home/task" <<'END'
#!/bin/bash
# task GPUS SECONDS
open=$(gpus-open) || exit
mapfile -t gpus < <(grep . <<<"$open")
named=${HOTGRES_GPUS:-}
if [[ ${#gpus[@]} != "$1" || $(sort <<<"$open") != "$(sort <<<"${named//,/$'\n'}")" ]]; then
    echo "job $SLURM_JOB_ID wants $1, opens ${gpus[*]}, is told $named" >>/home/log/wrong
fi
for gpu in "${gpus[@]}"; do
    exec {lock}<"/home/log/$gpu"
    flock --nonblock "$lock" || echo "job $SLURM_JOB_ID shares $gpu" >>/home/log/wrong
done
echo "$SLURM_JOB_ID" >>/home/log/ran
sleep "$2"
END
    chmod +x "$HOTGRES_LAB/home/task"
    mkdir "$HOTGRES_LAB/home/log"
    # shellcheck disable=SC2046 # a file for each GPU
    (cd "$HOTGRES_LAB/home/log" && umask 0 && touch wrong ran $(fabric '.devices[].uuid'))
}

ran_at_least() {
    (($(wc -l <"$HOTGRES_LAB/home/log/ran") >= $1))
}
