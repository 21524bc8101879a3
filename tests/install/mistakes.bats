#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# With each of the mistakes that check names, a job either does not run, or has
# exactly the GPUs that it asked for. Two GPUs are plugged in beforehand, so
# that one which is not confined would show it.

load ../cluster/helpers

# opened COUNT: prints how many GPUs a job that asks for COUNT can open, or
# nothing if it does not run.
opened() {
    local report=$HOTGRES_LAB/home/alice/opened gres=gpu:$1
    (($1)) || gres=none
    rm -f "$report"
    COMMAND_TIMEOUT=30 as alice srun -w n1 --immediate="${PATIENCE:-5}" \
        --gres="$gres" sh -c 'gpus-open | wc -l >count; mv count opened' >&2 || true
    [[ ! -e $report ]] || cat "$report"
}

# restart_with FILE EDIT: Slurm afresh, with that one mistake. Fails if it
# does not start.
restart_with() {
    lab kill slurmctld
    lab kill slurmd n1
    on ctl find /var/spool/slurmctld -mindepth 1 -delete
    on n1 find /var/spool/slurmd -mindepth 1 -delete
    cp -a "$BATS_TEST_TMPDIR"/etc/* "$HOTGRES_LAB/etc"
    sed -i -E "$2" "$HOTGRES_LAB/etc/$1"
    lab start slurmctld && lab start slurmd n1
} 2>/dev/null

@test "no mistake lets a job run unconfined or without its GPUs" {
    lab_up --nodes 2 --pool a100:2 --slurm-conf MessageTimeout=5
    lab kill slurmd n2
    cp -a "$HOTGRES_LAB/etc" "$BATS_TEST_TMPDIR"
    PATIENCE=25 prints 2 opened 2
    mapfile -t mistakes <"$CHECKOUT/tests/cluster/mistakes"
    for mistake in "${mistakes[@]}"; do
        IFS='|' read -r _ file edit <<<"$mistake"
        if ! restart_with "$file" "$edit"; then
            echo "# $mistake: Slurm does not start" >&3
            continue
        fi
        one=$(opened 1) none=$(opened 0)
        echo "# $mistake: asked 1, opened ${one:--}; asked 0, opened ${none:--}" >&3
        assert_equal "${one:-1} ${none:-0}" '1 0'
    done
    # The same steps without a mistake do run jobs.
    restart_with slurm/slurm.conf ''
    PATIENCE=25 prints 1 opened 1
    PATIENCE=25 prints 0 opened 0
    assert_no_violation
}
