#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
# shellcheck disable=SC2016 # the jobs' variables
#
# Requests whose result on a pool cannot be read off stock Slurm, and clusters
# with more than one kind of GPU.

load helpers
load jobs

types_for() {
    local uuids
    wait_none_completing
    uuids=$(as alice srun --quiet "$@" gpus-open) && types_of "$(xargs <<<"$uuids")"
}

@test "an exclusive job takes only the pool GPUs that it asks for (S3)" {
    lab_up --nodes 2 --local n2:t4:2
    job=$(hold alice --exclusive -w n1)
    wait_started "$job"
    prints '' gpus_of "$job"
    prints 0 fabric .attaches
    prints 8 job_field "$job" NumCPUs
    finish "$job"

    job=$(hold alice --exclusive -w n1 --gres=gpu:1)
    wait_started "$job"
    prints a100 types_of "$(gpus_of "$job")"
    as root scontrol reconfigure
    wait_for prints 'a100 a100 a100 a100 a100 a100 a100' types_for --gres=gpu:a100:7
    wait_blocked "$(hold bob -w n1)"
    for case in '|t4 t4' '--gres=gpu:a100:1|a100 t4 t4'; do
        # shellcheck disable=SC2086 # an option, or none
        mixed=$(hold alice --exclusive -w n2 ${case%|*})
        wait_started "$mixed"
        prints "${case#*|}" types_of "$(gpus_of "$mixed")"
        finish "$mixed"
    done
    prints NO job_field "$job" OverSubscribe
}

@test "every task of an exclusive array is exclusive, and has its one GPU" {
    lab_up --nodes 2
    job=$(submit alice --exclusive --gres=gpu:1 --array=1-4 -o 'array.%a' \
        --wrap 'echo $SLURM_CPUS_ON_NODE $(gpus-open | wc -l)')
    wait_for queue_is_empty
    prints $'8 1\n8 1\n8 1\n8 1' cat "$HOTGRES_LAB"/home/alice/array.*
}

@test "bound tasks get a GPU each, and unbound ones see both (S4)" {
    lab_up --nodes 1
    script='echo $(gpus-open | sort) / $(echo $HOTGRES_GPUS | tr , "\n" | sort)'
    mapfile -t bound < <(as alice srun -n2 --gpus-per-task=1 sh -c "$script" | sort)
    a=${bound[0]%% *} b=${bound[1]%% *}
    [[ $a == GPU-* && $b == GPU-* && $a != "$b" ]]
    assert_equal "${bound[*]}" "$a / $a $b / $b"
    wait_pool_idle
    wait_none_completing
    prints "$a $b / $a $b"$'\n'"$a $b / $a $b" \
        as alice srun -n2 --gpus-per-task=1 --gpu-bind=none sh -c "$script"
}

@test "a type's letter case counts as it does on stock Slurm (S5)" {
    ask() {
        for type in H100 h100; do
            as alice srun --quiet --immediate=60 --gres="gpu:$type:1" \
                sh -c 'gpus-open | wc -l' 2>&1
        done
        true
    }
    lab_up --nodes 1 --pool H100:8 --stock
    stock=$(ask)
    assert_equal "${stock%%$'\n'*}" 1
    lab down
    lab_up --nodes 1 --pool H100:8
    prints "$stock" ask
}

@test "SLURM_JOB_GPUS stays numeric, and the list maps each GPU to its job (S8)" {
    lab_up --nodes 1
    job=$(submit alice --gres=gpu:2 --wrap "echo \$SLURM_JOB_GPUS; $HOLD_SCRIPT")
    wait_started "$job"
    prints 0,1 job_output alice "$job"
    prints "[[0,1],\"$(gpus_of "$job")\"]" devices "[.devices[] |
        select(.jobs == [$job])] | [(map(.slot) | sort), (map(.uuid) | sort | join(\" \"))]"
}

@test "an untyped job prefers local GPUs, then one type, and mixes only to start" {
    lab_up --nodes 2 --pool a100:3,h100:4 --local n2:t4:2
    prints 't4 t4' types_for --gres=gpu:2
    prints 'a100 a100 a100' types_for --gres=gpu:3
    prints 'h100 h100 h100 h100' types_for --gres=gpu:4
    prints 'a100 a100 a100 h100 h100 h100 h100' types_for -w n1 --gres=gpu:7
    prints 'a100 a100 a100 h100 h100 h100 h100 t4 t4' types_for --gres=gpu:9
    prints 'a100 h100 h100' types_for --gres=gpu:a100:1,gpu:h100:2
    assert_refused --gres=gpu:10
    assert_refused --gres=gpu:a100:4
    job=$(hold bob --gres=gpu:a100:2)
    wait_started "$job"
    prints 'h100 h100 h100' types_for --gres=gpu:3
    assert_no_violation
}

@test "a job goes where a fabric with room reaches" {
    lab_up --nodes 5 --pool a100:2 --reach n1,n2 --add-fabric far:n3,n4:a100:4 \
        --local n5:a100:1
    prints n5 as alice srun --gres=gpu:a100:1 hostname
    [[ $(as alice srun --gres=gpu:3 hostname) == n[34] ]]
    prints $'n3\nn4' as alice sh -c 'srun -N2 -x n1,n5 -w n3,n4 --gres=gpu:2 hostname | sort'
    prints 6 as alice sh -c 'srun -N3 --gres=gpu:2 gpus-open | wc -l'
    assert_refused -w n1 --gres=gpu:3
    assert_refused -N2 --gres=gpu:3
    far=$(hold bob -w n3 --gres=gpu:3)
    wait_started "$far"
    [[ $(as alice srun --gres=gpu:2 hostname) == n[12] ]]
    assert_no_violation
}

@test "a host's limit holds across types" {
    lab_up --nodes 2 --pool a100:4,h100:4 --host-limit 6
    assert_refused --gres=gpu:7
    assert_refused --gres=gpu:a100:4,gpu:h100:3
    prints 6 as alice sh -c 'srun --gres=gpu:6 gpus-open | wc -l'
    first=$(hold alice -w n1 --gres=gpu:a100:4)
    wait_started "$first"
    prints n2 as alice srun --gres=gpu:h100:3 hostname
    second=$(hold alice -w n1 --gres=gpu:h100:3)
    wait_blocked "$second"
    release "$first"
    wait_started "$second"
    assert_no_violation
}

@test "jobs of two users share one GPU by shards, and it stays until both end" {
    lab_up --nodes 2 --pool a100:1 --shards 4
    first=$(hold alice --gres=shard:2)
    second=$(hold bob --gres=shard:1)
    wait_started "$first"
    wait_started "$second"
    prints a100 types_of "$(gpus_of "$first")"
    prints "$(gpus_of "$first")" gpus_of "$second"
    prints "[$first,$second]" devices '.devices[0].jobs | sort'
    third=$(hold carol --gres=shard:2)
    wait_blocked "$third"
    whole=$(hold carol --gres=gpu:1)
    release "$first"
    wait_started "$third"
    finish "$second"
    prints PENDING job_state "$whole"
    release "$third"
    wait_started "$whole"
    assert_no_violation
}

@test "a heterogeneous job waits until all its components fit" {
    lab_up
    first=$(hold bob --gres=gpu:3)
    wait_started "$first"
    job=$(submit alice --gres=gpu:4 : --gres=gpu:2 \
        --wrap 'srun --quiet --het-group=0,1 gpus-open')
    wait_for sh -c "'$CHECKOUT/contrib/lab/hotgres-lab' run -- squeue -h -j $job -o %S | grep -v N/A"
    prints $'PENDING\nPENDING' job_state "$job"
    release "$first"
    wait_job "$job" $'COMPLETED\nCOMPLETED'
    assert_equal "$(job_output alice "$job" | sort -u | wc -l)" 6
    prints $'0\n0' job_field "$job" RestartCnt
}
