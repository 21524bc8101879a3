# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# slurmctld's scheduling cycles by its own clock, with 1,000 nodes and 5,000
# pending GPU jobs. Stock has 4 GPUs in each node, and the pool as many in all.

nodes=$(size 1000 8) pending=$(size 5000 20)

# cluster_up SIDE
cluster_up() {
    local dir=$WORK/lab-$1 slots=8 options=()
    [[ $1 == hotgres ]] || slots=4 options=(--stock)
    lab "$1" up --bare --nodes 1 --slots $slots "${options[@]}" \
        --slurm-conf SlurmdTimeout=0 --slurm-conf \
        SchedulerParameters=sched_interval=1,bf_interval=1,bf_max_time=300,bf_continue,bf_max_job_test=100
    sed -i "s/^NodeName=n1 /NodeName=n[1-$nodes] /" "$dir/etc/slurm/slurm.conf"
    # shellcheck disable=SC2016 # for the shell in the lab
    lab "$1" run -- sh -ec 'address=$(getent hosts n1)
        seq -f "${address%% *} n%g" 2 "$0" >>/etc/hosts' "$nodes"
    cp "$BUILD"/tests/bench/{fill,register.so} "$dir/home"
    [[ $1 == stock ]] || lab hotgres start agent n1
    lab "$1" run --on n1 -- env LD_PRELOAD=/home/register.so NODES="$nodes" slurmd
    if [[ $1 == hotgres ]]; then
        lab hotgres kill agent n1
        crowd_start hotgres "$nodes" $((4 * nodes)) 4
    fi
    lab "$1" start slurmctld
}

# Running jobs of four nodes each hold all GPUs and half of the CPUs, or half of
# the GPUs and all CPUs. The mix of pending jobs is new in each run.
print_jobs() {
    awk -v state="$1" -v nodes="$nodes" -v pending="$pending" -v seed="$seed" '
        function one_of(list, items) {
            return items[1 + int(rand() * split(list, items, " "))]
        }
        BEGIN {
            srand(seed)
            for (first = 1; first < nodes; first += 4)
                printf "4 %s %d n[%d-%d]\n", state == "full" ? "4 4" : "2 8",
                    60 + rand() * 600, first, first + 3
            while (pending--)
                print one_of("1 1 1 1 2 4"), one_of("1 1 2 4"), one_of("1 2 4"),
                    int(10 + rand() * 600)
        }'
}

count_jobs() {
    lab "$1" run -- squeue --noheader --states="$2" --format=%i | wc -l
}

all_have_started() {
    (($(count_jobs "$1" PD) == 0))
}

# fill STATE SIDE
fill() {
    await all_idle "$2"
    print_jobs "$1" >"$WORK/jobs-$2"
    head -n $((nodes / 4)) "$WORK/jobs-$2" | lab "$2" run -- /home/fill
    await all_have_started "$2"
    lab "$2" run -- scontrol update PartitionName=main State=DOWN
    tail -n "$pending" "$WORK/jobs-$2" | lab "$2" run -- /home/fill
    [[ "$(count_jobs "$2" R) $(count_jobs "$2" PD)" == "$((nodes / 4)) $pending" ]] ||
        die "$2 does not have the queue that it should"
}

# Prints "CYCLES LAST-MS" of the main scheduler, and then of backfill.
diagnose() {
    lab "$1" run -- sdiag | awk -F : '/^Main schedule|^Backfilling/ { part++ }
        /Total cycles/ { cycles[part] = $2 + 0 }
        /Last cycle:/ { last[part] = $2 / 1000 }
        END { print cycles[1], last[1], cycles[2], last[2] }'
}

# has_cycled SIDE MAIN BACKFILL: sets the caller's `figures`.
has_cycled() {
    read -ra figures < <(diagnose "$1")
    ((figures[0] > $2 && figures[2] > $3))
}

# cycle STATE SIDE: a partition is up only in its turn.
cycle() {
    local figures
    lab "$2" run -- scontrol update PartitionName=main State=UP
    has_cycled "$2" -1 -1
    await has_cycled "$2" "${figures[0]}" "${figures[2]}"
    lab "$2" run -- scontrol update PartitionName=main State=DOWN
    sample "$2-$1-main" echo "${figures[1]}"
    sample "$2-$1-backfill" echo "${figures[3]}"
}

seed=$RANDOM
for state in $(size 'full half-free' full); do
    cluster_up hotgres
    cluster_up stock
    fill "$state" hotgres &
    first=$!
    fill "$state" stock &
    wait_all "$first" $!
    for round in $(seq "$(size 7 1)"); do
        for side in $(in_turn "$round" hotgres stock); do
            cycle "$state" "$side"
        done
    done
    for kind in main backfill; do
        row "slurmctld's $kind cycle, pool ${state/-/ }" ms "hotgres-$state-$kind" \
            'ratio <= 1.25' stock "stock-$state-$kind"
    done
    lab hotgres down
    lab stock down
    rm "$WORK"/hotgres.{in,out}
done
