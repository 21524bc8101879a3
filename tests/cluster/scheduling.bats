#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
#
# Backfill, preemption and capacity, when the pool is what runs short.

load helpers
load jobs

# at JOB FIELD: one of the job's times, in seconds since 1970.
at() {
    as root env SLURM_TIME_FORMAT=%s squeue --noheader --jobs="$1" --Format="$2:"
}

@test "expected starts follow the pool, and backfill fills only what is spare" {
    lab_up
    running=$(hold alice -t 10 --gres=gpu:6)
    wait_started "$running"
    end=$(at "$running" EndTime)
    big=$(hold alice -t 30 --gres=gpu:8)
    long=$(hold bob -t 60 --gres=gpu:1)
    short=$(hold bob -t 5 --gres=gpu:2)
    wait_started "$short"
    wait_for prints "$end" at "$big" StartTime
    wait_for prints "$((end + 1800))" at "$long" StartTime
    said=$(as alice env SLURM_TIME_FORMAT=%s sbatch --test-only -t 60 \
        --gres=gpu:8 --wrap true 2>&1)
    [[ $said =~ 'to start at '([0-9]+) ]]
    ((BASH_REMATCH[1] >= end + 1800 + 3600))
    release "$running" "$short"
    wait_started "$big"
    prints PENDING job_state "$long"
}

@test "small jobs of another partition cannot starve a big one" {
    lab_up --slurm-conf 'PartitionName=main Nodes=n[1-2] Default=YES' \
        --slurm-conf 'PartitionName=other Nodes=n[3-4]'
    first=$(hold bob -p other -t 5 --gres=gpu:4)
    wait_started "$first"
    big=$(hold alice -t 5 --gres=gpu:8)
    wait_for prints "$(at "$first" EndTime)" at "$big" StartTime
    next=$(hold bob -p other -t 10 --gres=gpu:4)
    wait_blocked "$next"
    release "$first"
    wait_started "$big"
    release "$big"
    wait_started "$next"
}

@test "a job of two partitions reserves GPUs at the rank of the higher" {
    lab_up --slurm-conf 'PartitionName=main Nodes=n[2-3] Default=YES PriorityTier=5' \
        --slurm-conf 'PartitionName=high Nodes=n1 PriorityTier=10' \
        --slurm-conf 'PartitionName=low Nodes=n4 PriorityTier=1'
    wait_started "$(hold bob -p low -c 8 -t 600)"
    first=$(hold bob -t 5 --gres=gpu:4)
    wait_started "$first"
    end=$(at "$first" EndTime)
    big=$(hold alice -p high,low -t 60 --gres=gpu:8)
    wait_for prints "$end" at "$big" StartTime
    wait_for prints "$((end + 3600))" at "$(hold bob -t 30 --gres=gpu:4)" StartTime
}

@test "a job in a reservation goes before a plan, and an array plans each task" {
    lab_up
    as root scontrol create reservation reservationname=r nodes=n4 users=bob \
        starttime=now duration=600
    first=$(hold alice -t 5 --gres=gpu:4)
    wait_started "$first"
    end=$(at "$first" EndTime)
    hold alice --array=1-3 -t 60 --gres=gpu:8
    wait_for prints "$((end + 3 * 3600))" at "$(hold alice -t 60 --gres=gpu:8)" StartTime
    wait_started "$(hold bob --reservation=r -t 30 --gres=gpu:1)"
}

@test "shards do not keep a GPU from a job that has planned for it" {
    lab_up --nodes 2 --shards 4
    first=$(hold bob -w n2 -t 5 --gres=shard:1)
    wait_started "$first"
    big=$(hold alice -w n1 -t 60 --gres=gpu:8)
    wait_for prints "$(at "$first" EndTime)" at "$big" StartTime
    long=$(hold bob -t 600 --gres=shard:1)
    short=$(hold bob -t 1 --gres=shard:1)
    wait_started "$short"
    release "$first" "$short"
    wait_started "$big"
    prints PENDING job_state "$long"
}

@test "a job that cannot start, or needs fewer GPUs now, keeps none idle" {
    lab_up
    passes() {
        local job
        job=$(hold bob -t 90 --gres=gpu:1)
        wait_started "$job"
        finish "$job"
    }
    wait_started "$(hold bob -w n4 -c 8)"
    hold alice -w n4 --gres=gpu:8
    passes

    wait_started "$(hold bob -w n3 -c 8 -t 5)"
    updated=$(hold alice -w n3 -t 60 --gres=gpu:8)
    drained=$(hold alice -w n3 -t 60 --gres=gpu:8)
    wait_for eval "[[ \$(at $drained StartTime) != N/A ]]"
    as root scontrol update job="$updated" Gres=gpu:1
    as root scontrol hold "$drained"
    passes
    as root scontrol release "$drained"
    as root scontrol update node=n3 state=drain reason=test
    passes

    as root hotgres drain gpu0 --reason=test
    submit alice -t 60 --gres=gpu:4 : -t 60 --gres=gpu:4 --wrap true
    passes
}

@test "a job of higher priority preempts for GPUs on other nodes, and no more than it needs" {
    lab_up --slurm-conf PreemptType=preempt/partition_prio \
        --slurm-conf PreemptMode=REQUEUE \
        --slurm-conf 'PartitionName=main Nodes=n[2-4] Default=YES' \
        --slurm-conf 'PartitionName=urgent Nodes=n1 PriorityTier=10'
    for node in n2 n3 n4; do
        wait_started "$(hold bob -w "$node" --gres=gpu:2)"
    done
    idle=$(hold bob)
    wait_started "$idle"
    prints 2 as alice sh -c 'srun -p urgent --gres=gpu:2 gpus-open | wc -l'
    wait_none_completing
    prints 0 as root sh -c 'squeue -h -O RestartCnt: | sort -u'
    urgent=$(hold alice -p urgent --gres=gpu:5)
    wait_started "$urgent"
    assert_equal "$(gpus_of "$urgent" | wc -w)" 5
    wait_none_completing
    prints 2 as root sh -c 'squeue -h -O RestartCnt: | grep -c 1'
    prints RUNNING job_state "$idle"
    assert_no_violation
}

@test "draining, resuming and adding a device change capacity without a reconfigure" {
    lab_up --nodes 2 --pool a100:2 --slurm-conf SchedulerParameters=bf_interval=600,sched_interval=600
    as root hotgres drain gpu0 --reason=test
    job=$(hold alice --gres=gpu:2)
    wait_blocked "$job"
    as root hotgres resume gpu0
    wait_started "$job"
    next=$(hold alice --gres=gpu:1)
    wait_blocked "$next"
    assert_refused --gres=gpu:3
    lab fault add a100
    wait_started "$next"
    submit alice --gres=gpu:3 --wrap true
    run ! log_has slurmctld REQUEST_RECONFIGURE
}

@test "a job goes to the node that has its GPUs, unless weights or the user say otherwise" {
    lab_up --node-conf n4:Weight=9
    as alice srun -w n3 --gres=gpu:4 true
    wait_pool_idle
    prints n3 as bob srun --gres=gpu:4 hostname
    prints 4 fabric .attaches
    prints n2 as bob srun -w n2 --gres=gpu:8 hostname
    as alice srun -w n4 --gres=gpu:8 true
    wait_pool_idle
    [[ $(as bob srun --gres=gpu:8 hostname) == n[123] ]]
}

@test "the idle GPUs of the next job move while it waits for its node" {
    lab_up --nodes 2
    as alice srun -w n2 --gres=gpu:8 true
    busy=$(hold bob -w n1 -c 8 -t 5)
    wait_started "$busy"
    job=$(hold alice -w n1 --gres=gpu:6)
    wait_for prints 6 devices '[.devices[] | select(.host == "n1" and .state == "warm")] | length'
    prints PENDING job_state "$job"
    release "$busy"
    wait_started "$job"
    prints 14 fabric .attaches
}

@test "GPUs move ahead of the next job once its node is known" {
    lab_up --nodes 2 --pool a100:2
    far=$(hold alice -w n1 --exclusive --time=120)
    near=$(hold alice -w n2 --exclusive --time=60)
    wait_started "$far"
    wait_started "$near"
    job=$(submit bob --gres=gpu:2 --time=5 --wrap gpus-open)
    wait_for prints n2 job_field "$job" SchedNodes
    prints 0 fabric .attaches
    as root scontrol update JobId="$near" TimeLimit=4
    wait_for prints 'gpu0 gpu1' wired_to n2
    prints PENDING job_state "$job"
    as root scancel "$near"
    wait_job "$job" COMPLETED
    prints 2 fabric .attaches

    job=$(submit bob -w n1 --gres=gpu:2 --time=5 --wrap gpus-open)
    wait_for prints 'gpu0 gpu1' wired_to n1
    prints PENDING job_state "$job"
}
