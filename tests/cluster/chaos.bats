#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Jobs flow while every daemon is killed, paused and cut off, in a seeded order.
# The judges are outside hotgres: the tasks check and lock their own GPUs, and the
# simulator counts violations. With HOTGRES_TEST_ALL it runs 2,000 jobs, overlaps
# the faults, and holds the recovery to 10 s.

load helpers
load jobs
load faults

SEED=${HOTGRES_TEST_SEED:-1}
FAULTS=(
    'kill broker' 'pause broker' 'isolate broker' 'kill postgres' 'pause postgres'
    'isolate db' 'kill agent' 'pause agent' 'isolate node' 'kill slurmd'
    'pause slurmd' 'kill slurmctld' 'pause slurmctld' 'kill munged' 'pause munged'
    'kill fabric' 'pause fabric' 'isolate fabric'
)

# Keeps the queue full of jobs that want more GPUs than there are.
feed() {
    local gpus script=''
    (($(as root squeue -h -r -t PENDING -o %r | grep -Evc 'BeginTime|held') < 100)) || return 0
    for _ in {1..6}; do
        gpus=$((RANDOM % 2 + 1))
        script+="sbatch -Q -o /dev/null -t 1 -a 1-16 -w n$((RANDOM % 4 + 1))"
        script+=" --gres=gpu:$gpus --wrap '/home/task $gpus 0.$((RANDOM % 2))';"
    done
    script+="sbatch -Q -o /dev/null -t 1 -a 1-4 -N2 --gres=gpu:1"
    script+=" --wrap 'srun /home/task 1 0.1'"
    as "${USERS[RANDOM % 2]}" sh -ec "$script"
}

# Undoes what Slurm makes of its own daemons' faults. A killed slurmctld forgets
# that jobs have ended, a lost order to end one is repeated only after a minute,
# and nodes are taken out of service.
nurse() {
    local job state began ended node reason
    while read -r job state began ended node; do
        if [[ $state == CG ]] && ((EPOCHSECONDS - ended > 5)); then
            as root scontrol update node="$node" state=down reason=test
        elif [[ $state == R ]] && ((EPOCHSECONDS - began > 5)) &&
            grep -qx "$job" "$HOTGRES_LAB/home/log/ran"; then
            as root scancel "$job"
        fi
    done < <(as root env SLURM_TIME_FORMAT=%s squeue -h -t R,CG -o '%A %t %S %e %N')
    while read -r node reason; do
        [[ $reason != *hotgres* ]] || echo "$node: $reason" >>"$HOTGRES_LAB/home/log/wrong"
        as root scontrol update node="$node" state=resume || true
    done < <(as root sinfo -h -N -t down,drain -o '%N %E')
}

# strike VERB TARGET: begins a fault, and adds its cure to CURES.
strike() {
    local verb=$1 node=n$((RANDOM % 4 + 1)) target=("$2") hosts
    hosts=(ctl ctl2 "$node")
    case $2 in
    broker) target+=("$(acting | grep -x ctl2 || echo ctl)") ;;
    agent | slurmd | node) target+=("$node") ;;
    munged) target+=("${hosts[RANDOM % 3]}") ;;
    esac
    echo "$verb ${target[*]}"
    case $verb in
    isolate) isolate "${target[-1]}" && CURES+=("rejoin ${target[-1]}") ;;
    kill) lab kill "${target[@]}" && CURES+=("lab start ${target[*]}") ;;
    pause) lab pause "${target[@]}" && CURES+=("lab resume ${target[*]}") ;;
    esac
}

# The sleep is the fault's length, which for a broker may outlast its term.
suffer() {
    local fault cure CURES=() tenths=$((RANDOM % 10 + 3))
    [[ $* != *broker* && ! ${HOTGRES_TEST_ALL:-} ]] || tenths=$((RANDOM % 40 + 3))
    for fault; do
        # shellcheck disable=SC2086 # a verb and its target
        strike $fault
    done
    sleep "$((tenths / 10)).$((tenths % 10))"
    for cure in "${CURES[@]}"; do
        $cure
    done
}

shuffle_faults() {
    local i j fault
    for ((i = ${#FAULTS[@]} - 1; i > 0; i--)); do
        j=$((RANDOM % (i + 1))) fault=${FAULTS[i]}
        FAULTS[i]=${FAULTS[j]} FAULTS[j]=$fault
    done
}

tasks_run() {
    wc -l <"$HOTGRES_LAB/home/log/ran"
}

jobs_run() {
    sort -u "$HOTGRES_LAB/home/log/ran" | wc -l
}

# Waits until that many more tasks have run.
await_tasks() {
    local goal=$(($(tasks_run) + $1)) deadline=$((SECONDS + 120))
    until ran_at_least $goal; do
        ((SECONDS < deadline))
        wait_for -t 1 ran_at_least $goal 2>/dev/null || { nurse && feed; } || true
    done
}

is_settled() {
    all_are_connected && prints '[]' devices '[.devices[].reason | values]'
}

hurry_until_empty() {
    as root scancel --partition=main
    nurse
    queue_is_empty
}

run_faults() {
    local i=0 also
    while ((i < ${#FAULTS[@]} || $(jobs_run) < $1)); do
        ((i % ${#FAULTS[@]})) || shuffle_faults
        await_tasks "$2"
        also=${FAULTS[RANDOM % ${#FAULTS[@]}]}
        fault=("${FAULTS[i++ % ${#FAULTS[@]}]}")
        if [[ ${HOTGRES_TEST_ALL:-} && $also != isolate* && $also != *"${fault[0]#* }" ]]; then
            fault+=("$also")
        fi
        suffer "${fault[@]}"
    done
    ROUNDS=$i
}

@test "no fault shares, loses or withholds a GPU" {
    local jobs=50 between=2 limit=60000 cured took USERS=(alice bob) fault
    [[ ! ${HOTGRES_TEST_ALL:-} ]] || jobs=2000 between=50 limit=10000
    lab_up --standby --slots 4 --pool a100:8 --attach-ms 10 --detach-ms 10 \
        --hotgres-conf 'fabric ee.timeout=2' --hotgres-conf broker.attach_timeout=20 \
        --slurm-conf SchedulerParameters=bf_interval=1,sched_interval=1,batch_sched_delay=0 \
        --slurm-conf MinJobAge=3600 --slurm-conf KillWait=2 --slurm-conf BatchStartTimeout=2
    RANDOM=$SEED
    write_task
    feed
    run_faults "$jobs" "$between"

    cured=$(milliseconds)
    wait_for is_settled
    took=$(($(milliseconds) - cured))
    await_tasks 1
    echo "# $(jobs_run) jobs ran, in $ROUNDS rounds of faults; settled in $took ms;" \
        "$(fabric .attaches) attaches" >&3
    as root squeue -h -t all -o %T | sort | uniq -c | xargs echo '#' >&3

    wait_for hurry_until_empty
    wait_pool_idle
    wait_for all_agree
    wait_for prints "$(fabric '[.devices[].host]')" devices '[.devices[].host]'
    wait_for hurry_until_empty
    as alice srun -N2 --gres=gpu:4 /home/task 4 0
    prints '' cat "$HOTGRES_LAB/home/log/wrong"
    assert_no_violation
    ((took <= limit))
}
