#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# With each of the mistakes that check names, a job either does not run, or has
# exactly the GPUs that it asked for. Two GPUs are plugged in beforehand, so
# that one which is not confined would show it.

load ../cluster/helpers

# attempt COUNT: the job, if it ran, could open that many GPUs.
attempt() {
    local report=$HOTGRES_LAB/home/alice/opened gres=gpu:$1
    (($1)) || gres=none
    rm -f "$report"
    COMMAND_TIMEOUT=25 as alice srun -w n1 --immediate=8 --gres="$gres" \
        sh -c 'gpus-open >opened' || true
    [[ ! -e $report ]] || assert_equal "$(wc -l <"$report")" "$1"
}

@test "no mistake lets a job run unconfined or without its GPUs" {
    mapfile -t mistakes <"$CHECKOUT/tests/cluster/mistakes"
    for line in "${mistakes[@]}"; do
        echo "$line"
        IFS='|' read -r _ file edit <<<"$line"
        lab_up --nodes 2 --pool a100:2 --slurm-conf MessageTimeout=3
        as alice srun -w n1 --gres=gpu:2 true
        wait_for queue_is_empty
        lab kill slurmctld
        lab kill slurmd n1
        sed -i -E "$edit" "$HOTGRES_LAB/etc/$file"
        if lab start slurmctld && lab start slurmd n1; then
            attempt 1
            attempt 0
        fi
        lab down
    done
}
