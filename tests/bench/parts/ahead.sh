# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A job that waits for its node while its 8 GPUs lie idle on another, on a fabric
# that takes 300 ms: with look-ahead, without, and on stock Slurm.

has_planned() {
    [[ $(lab "$1" run -- squeue --noheader --states=PD --Format=SchedNodes) == n1* ]]
}

has_moved() {
    [[ $(lab ahead run -- hotgres list --json |
        jq '[.devices[] | select(.host == "n1" and .state == "warm")] | length') == 8 ]]
}

# Prints the milliseconds from the last instruction of one job to the first of
# the next.
time_handover() {
    local home=$WORK/lab-$1/home/alice
    local sbatch=(lab "$1" run --user alice -- sbatch --quiet --nodelist=n1 --time=1)
    start_time "$1" alice --nodelist=n2 --gres=gpu:8 >/dev/null
    rm -f "$home"/{ended,began}
    "${sbatch[@]}" --cpus-per-task=8 --wrap 'cat /home/gate; date +%s%6N >ended'
    "${sbatch[@]}" --gres=gpu:8 --wrap 'date +%s%6N >began'
    await has_planned "$1"
    [[ $1 != ahead ]] || await has_moved
    : >"$WORK/lab-$1/home/gate"
    await test -s "$home/began"
    await all_idle "$1"
    awk '{ time[NR] = $1 } END { print (time[2] - time[1]) / 1000 }' "$home"/{ended,began}
}

options=(--nodes 2 --slurm-conf Epilog=/bin/true
    --slurm-conf 'SchedulerParameters=bf_interval=1,batch_sched_delay=0')
lab ahead up "${options[@]}" --attach-ms 300
lab late up "${options[@]}" --attach-ms 300 --hotgres-conf broker.steering=off
lab stock up "${options[@]}" --stock
mkfifo "$WORK"/lab-{ahead,late,stock}/home/gate
for round in $(seq "$(size 7 1)"); do
    for side in $(in_turn "$round" ahead late stock); do
        sample "$side" time_handover "$side"
    done
done
what='Next job after a wait for its node, 8 GPUs elsewhere'
row "$what" ms ahead '' stock stock
row "$what" ms ahead speedup 'no look-ahead' late
