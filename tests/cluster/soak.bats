#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# 500 seeded jobs on a pool a quarter the size of the slots, with everything
# that can happen to a job thrown in. The tasks themselves are the judges: each
# checks that it has its devices, and locks them against any other job.

load helpers
load jobs

SEED=${HOTGRES_TEST_SEED:-1}
JOB_COUNT=500

write_submissions() {
    local i gpus options types=(a100 h100)
    for ((i = 0; i < JOB_COUNT / 2; i++)); do
        gpus=$((RANDOM % 2 + 1))
        case $((RANDOM % 10)) in
        0) gpus=0 options= ;;
        1) gpus=$((RANDOM % 8 + 1)) options=--gres=gpu:$gpus ;;
        2) options="-N2 --gpus-per-node=$gpus" ;;
        3) options="-n$((RANDOM % 2 + 1)) --gpus-per-task=$gpus" ;;
        4) options="--exclusive --gres=gpu:$gpus" ;;
        5 | 6) options=--gres=gpu:${types[RANDOM % 2]}:$gpus ;;
        *) options="-N1 --gpus=$gpus" ;;
        esac
        echo "sbatch -Q -o /dev/null -t $((RANDOM % 5 + 1)) $options" \
            "--wrap 'srun /home/task $gpus 0.$((RANDOM % 3))'"
    done >"$HOTGRES_LAB/home/submit.$1"
}

# A job that is still there when its event comes.
start_target() {
    JOB=$(submit root --priority=TOP -o /dev/null -t 5 "$@" --gres=gpu:1 \
        --wrap 'srun /home/task 1 300 & sleep 300')
    wait_for grep -qx "$JOB" "$HOTGRES_LAB/home/log/ran"
}

# restart DAEMON HOST, under a running job. Slurm itself loses a launch that is
# under way, so nothing starts meanwhile.
restart() {
    start_target -w "${2/ctl/n1}"
    as root scontrol update partition=main state=down
    wait_for prints "$JOB" as root squeue -h -t RUNNING,COMPLETING -o %A
    on "$2" kill "$(lab pid "$@")"
    wait_for eval "! lab pid $*"
    lab start "$@"
    as root scontrol update partition=main state=up
    wait_for ran_at_least $(($(wc -l <"$HOTGRES_LAB/home/log/ran") + 10))
    as root scancel "$JOB"
}

# Backfill may run any job to its end at any time, unless nothing starts.
update_pending() {
    local jobs
    as root scontrol update partition=main state=down
    mapfile -t jobs < <(as root squeue -h -t PENDING -S -i -o %A)
    as root scontrol update job="${jobs[RANDOM % 50]}" TimeLimit=1
    as root scontrol update partition=main state=up
}

event() {
    local node=n$((RANDOM % 4 + 1))
    case $1 in
    cancel) start_target && as root scancel --quiet --state=RUNNING --partition=main ;;
    update) update_pending ;;
    requeue)
        start_target && as root scontrol requeue "$JOB" && wait_job "$JOB" PENDING &&
            as root scontrol update job="$JOB" StartTime=now+1 &&
            wait_for prints 2 grep -cx "$JOB" "$HOTGRES_LAB/home/log/ran" &&
            as root scancel "$JOB"
        ;;
    suspend)
        start_target && as root scontrol suspend "$JOB" &&
            as root scontrol resume "$JOB" && as root scancel "$JOB"
        ;;
    time-limit)
        # slurmctld refuses a time that has passed while the request waited.
        start_target && wait_for as root scontrol update job="$JOB" EndTime=now+1
        ;;
    shrink)
        start_target -N2 && as root scontrol update job="$JOB" NumNodes=1 &&
            as root scancel "$JOB"
        ;;
    down)
        as root scontrol update node="$node" state=down reason=test &&
            as root scontrol update node="$node" state=resume
        ;;
    reconfigure) as root scontrol reconfigure ;;
    slurmd) restart slurmd "$node" ;;
    slurmctld) restart slurmctld ctl ;;
    esac
}

# Slurm makes the jobs of a DOWN node wait two minutes, so those are cancelled.
drain_queue() {
    local job
    for job in $(as root squeue -h -t PENDING -o '%A %r' | awk '/BeginTime/ { print $1 }'); do
        as root scancel "$job"
    done
    queue_is_empty
}

@test "500 mixed jobs, with every event, never share or lack a GPU" {
    lab_up --slots 4 --pool a100:4,h100:4 --attach-ms 10 --detach-ms 10 \
        --slurm-conf SchedulerParameters=bf_interval=1,batch_sched_delay=0 \
        --slurm-conf MinJobAge=3600 --slurm-conf ReturnToService=1 --slurm-conf KillWait=2
    RANDOM=$SEED
    write_task
    for user in alice bob; do
        write_submissions "$user"
        as "$user" bash -e "/home/submit.$user"
    done
    progress=0
    for name in slurmd slurmctld cancel update requeue suspend shrink down \
        reconfigure slurmctld cancel time-limit down requeue reconfigure; do
        wait_for ran_at_least $((progress += 25))
        event "$name"
    done
    wait_for -t 200 drain_queue
    prints '' cat "$HOTGRES_LAB/home/log/wrong"
    ran_at_least "$JOB_COUNT"
    as root squeue -h -t all -o %T | sort | uniq -c >&3
    run ! log_has slurmctld 'hotgres: job [0-9]+ (is requeued|fails)'
    wait_pool_idle
    assert_no_violation
    assert_no_drained_node
}
