#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
#
# Pool devices in slurmdbd's records and limits.

load helpers
load jobs

setup_file() {
    lab_up --nodes 2 --pool a100:4,h100:4,u280:2 --accounting \
        --slurm-conf PreemptType=preempt/qos --slurm-conf PreemptMode=REQUEUE
}

accounted() {
    as root sacct -nXP -j "$1" -o AllocTRES | tr , '\n' | grep '^gres' | xargs
}

# limit USER SETTING
limit() {
    as root sacctmgr -i modify user "$1" set "$2"
    wait_for eval "as root scontrol show assoc_mgr users=$1 flags=assoc |
        grep -F '${2#*=}'"
}

@test "sacct shows the types that a job got" {
    for case in '--gres=gpu:h100:2|gres/gpu:h100=2 gres/gpu=2' \
        '--gpus=3|gres/gpu:a100=3 gres/gpu=3' \
        '--gres=gpu:8|gres/gpu:a100=4 gres/gpu:h100=4 gres/gpu=8' \
        '--exclusive --gres=fpga:1|gres/fpga:u280=1' \
        '--exclusive --gres=gpu:1|gres/gpu:a100=1 gres/gpu=1' '--exclusive|'; do
        # shellcheck disable=SC2086 # options
        job=$(submit carol ${case%|*} --wrap true)
        wait_job "$job" COMPLETED
        wait_for prints "${case#*|}" accounted "$job"
    done
}

@test "a limit on GPUs holds, and lets an exclusive job within it run" {
    limit alice GrpTRES=gres/gpu=3
    first=$(hold alice --exclusive --gres=gpu:2)
    wait_started "$first"
    second=$(hold alice --gres=gpu:2)
    wait_for prints AssocGrpGRES job_field "$second" Reason
    as bob srun --gres=gpu:6 true
    finish "$first"
    wait_started "$second"
    finish "$second"
}

@test "a limit on one type sends an untyped job to another, or makes it wait" {
    limit bob GrpTRES=gres/gpu:a100=2
    first=$(hold bob --gres=gpu:4)
    wait_started "$first"
    prints 'h100 h100 h100 h100' types_of "$(gpus_of "$first")"
    second=$(hold bob --gres=gpu:3)
    wait_for prints AssocGrpGRES job_field "$second" Reason
    as carol srun --gres=gpu:a100:4 true
    finish "$first"
    wait_started "$second"
    prints 'h100 h100 h100' types_of "$(gpus_of "$second")"
    finish "$second"
}

@test "a limit on one type holds beside another class, and for a job with wishes" {
    limit bob GrpTRES=gres/gpu:a100=2
    first=$(hold carol -t 10 --gres=gpu:h100:4)
    wait_started "$first"
    mixed=$(hold bob --gres=fpga:1,gpu:3)
    wait_for prints AssocGrpGRES job_field "$mixed" Reason
    as bob scancel "$mixed"
    picky=$(hold bob --gres=fpga:1,gpu:3 --gpu-require=true)
    # Once a later job has a plan, the backfill scheduler has seen this one.
    later=$(hold carol -t 1 --gres=gpu:h100:1)
    wait_for eval "[[ \$(job_field $later StartTime) != N/A ]]"
    prints PENDING job_state "$picky"
    as carol scancel "$later"
    finish "$first"
    wait_started "$picky"
    prints 'h100 h100 h100' types_of "$(gpus_of "$picky")"
    finish "$picky"
}

@test "a limit on one type holds for jobs with wishes that ask at once" {
    limit bob GrpTRES=gres/gpu:a100=2
    first=$(hold bob --hold --gres=gpu:2 --gpu-require='vram_gb == 40')
    second=$(hold bob --hold --gres=gpu:2 --gpu-require='vram_gb == 40')
    as bob scontrol release "$first,$second"
    wait_for prints $'AssocGrpGRES\nNone' eval \
        "job_field $first,$second Reason | sort"
    ranked=$(hold bob --gres=gpu:1 --gpu-rank=-vram_gb)
    wait_started "$ranked"
    prints h100 types_of "$(gpus_of "$ranked")"
    as carol srun --gres=gpu:a100:2 true

    # Behind a job that waits, only the backfill scheduler starts one.
    ahead=$(hold carol --gres=gpu:a100:4)
    wait_blocked "$ahead"
    behind=$(hold bob -t 5 --gres=gpu:1 --gpu-rank=-vram_gb)
    wait_started "$behind"
    prints h100 types_of "$(gpus_of "$behind")"
    # The job that its limit holds back has no plan, so it keeps no node.
    wait_for prints N/A as root squeue -h -u bob -t PENDING -o %S
    as carol scancel "$ahead"
    release "$first" "$second" "$ranked" "$behind"
    for job in "$first" "$second" "$ranked" "$behind"; do
        wait_job "$job" COMPLETED
    done
}

@test "a QOS that may preempt does so, whatever else is pending" {
    as root sacctmgr -i add qos high preempt=normal
    as root sacctmgr -i modify user carol set qos+=high
    first=$(hold carol -t 10 --gres=gpu:8)
    wait_started "$first"
    second=$(hold carol -t 60 --gres=gpu:8)
    wait_for eval "[[ \$(job_field $second StartTime) != N/A ]]"
    wait_started "$(hold carol --qos=high -t 30 --gres=gpu:8)"
    wait_for prints 1 job_field "$first" RestartCnt
}
