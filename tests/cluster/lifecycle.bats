#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# tests/run: every-release
# shellcheck disable=SC2016 # the jobs' variables
#
# Whatever happens to a job, it has its GPUs while it runs, and they come back.

load helpers
load jobs

busy_count() {
    devices '[.devices[] | select(.state == "busy")] | length'
}

restart_slurmd() {
    lab kill slurmd n1
    lab start slurmd n1
}

assert_pool_whole() {
    wait_pool_idle
    prints 8 as carol sh -c 'srun --quiet --gres=gpu:8 gpus-open | wc -l'
    assert_no_violation
}

@test "a job cancelled during its attach ends at once, and runs no task" {
    lab_up --nodes 2 --hotgres-conf broker.attach_timeout=300 \
        --hotgres-conf 'fabric ee.timeout=120'
    lab fault slow call=attach
    job=$(hold alice --gres=gpu:8)
    wait_for log_has fabric 'fault slow strikes'
    as alice scancel "$job"
    wait_job "$job" CANCELLED
    wait_for queue_is_empty
    lab fault clear
    assert_pool_whole
    run ! starts "$job"
    assert_no_drained_node
}

@test "a requeued job has GPUs each time, however quick the requeue" {
    lab_up --nodes 1
    job=$(hold alice --gres=gpu:2)
    for count in 1 2 3; do
        wait_started "$job" "$count"
        assert_equal "$(gpus_of "$job" | wc -w)" 2
        as root scontrol requeue "$job"
        wait_job "$job" PENDING
        as root scontrol update job="$job" StartTime=now+1
    done
    wait_started "$job" 4
    finish "$job"
    assert_pool_whole
}

@test "a suspended job keeps its GPUs (S10)" {
    lab_up --nodes 2
    job=$(hold alice -w n1 --gres=gpu:8)
    wait_started "$job"
    as root scontrol suspend "$job"
    next=$(hold bob --gres=gpu:1)
    wait_blocked "$next"
    # slurmd keeps no order between a suspend and a resume.
    wait_for on n1 grep -rqx -e FROZEN -e 'frozen 1' /sys/fs/cgroup \
        --include=freezer.state --include=cgroup.events
    as root scontrol resume "$job"
    prints "$(gpus_of "$job")" as alice srun --jobid "$job" --overlap \
        sh -c 'echo $(gpus-open | sort)'
    prints '[8,0]' fabric '[.attaches, .detaches]'
    release "$job"
    wait_started "$next"
}

@test "a job that reaches its time limit gives its GPUs to the next" {
    lab_up --nodes 2
    job=$(hold alice -t 5 --gres=gpu:8)
    wait_started "$job"
    next=$(hold bob -w n2 --gres=gpu:8)
    # Slurm refuses a time that has passed, and looks at limits every 30 s.
    as root scontrol update job="$job" EndTime=now+10
    WAIT_TIMEOUT=120 wait_started "$next"
    wait_job "$job" TIMEOUT
    assert_no_violation
}

@test "a job that shrinks gives back the GPUs of the nodes that it leaves" {
    lab_up --nodes 3
    job=$(hold alice -w n1,n2 --gres=gpu:4)
    wait_started "$job"
    next=$(hold bob -w n3 --gres=gpu:4)
    wait_blocked "$next"
    as alice scontrol update job="$job" NodeList=n1
    wait_started "$next"
    restart_slurmctld
    wait_blocked "$(hold bob --gres=gpu:1)"
    prints "$(gpus_of "$job")" devices \
        "[.devices[] | select(.jobs == [$job]).uuid] | sort | join(\" \")"
    assert_no_violation
}

@test "scontrol update changes what a pending job needs" {
    lab_up --nodes 2
    wait_started "$(hold alice --gres=gpu:6)"
    job=$(hold bob --gres=gpu:4)
    wait_blocked "$job"
    as bob scontrol update job="$job" Gres=gpu:2
    wait_started "$job"
    assert_equal "$(gpus_of "$job" | wc -w)" 2
}

@test "a DOWN node's GPUs pass on, but not while its job's processes live" {
    lab_up --nodes 2
    job=$(hold alice --no-requeue -w n1 --gres=gpu:8)
    wait_started "$job"
    lab kill slurmd n1
    as root scontrol update node=n1 state=down reason=test
    wait_job "$job" NODE_FAIL
    wait_for prints 8 devices '[.devices[] | select(.reason != null)] | length'
    next=$(hold bob -w n2 --gres=gpu:8)
    wait_blocked "$next"
    prints 0 fabric .detaches
    release "$job"
    wait_started "$next"
    assert_no_violation
}

@test "restarts and reconfigures of slurmctld and slurmd forget no GPU" {
    lab_up --nodes 2 --pool a100:4,h100:4
    job=$(hold alice -w n1 --gres=gpu:a100:3,gpu:h100:2)
    small=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    wait_started "$small"
    next=$(hold bob --gres=gpu:3)
    for event in 'as root scontrol reconfigure' restart_slurmctld restart_slurmd; do
        wait_blocked "$next"
        $event
        # Slurm holds a step for good if it comes before the node registers.
        COMMAND_TIMEOUT=8 wait_for prints "$(gpus_of "$small")" \
            as alice srun --jobid "$small" --overlap \
            sh -c 'echo $(gpus-open | sort)'
        prints 6 busy_count
    done
    wait_blocked "$next"
    finish "$job"
    wait_started "$next"
    release "$next" "$small"
    assert_pool_whole
    assert_no_drained_node
}

@test "a pool fault ends srun and salloc with its cause" {
    lab_up --nodes 1 --hotgres-conf broker.attach_timeout=1
    lab fault unseen
    run ! as alice srun --gres=gpu:1 touch ran
    assert_contains "$output" 'hotgres: '
    run ! as alice salloc --kill-command --gres=gpu:1 sleep 100
    assert_contains "$output" 'hotgres: '
    wait_for prints $'FAILED\nFAILED' as root squeue -h -t all -o %T
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
    assert_no_drained_node
}

@test "a job that a node's fault requeued goes to another node" {
    lab_up --nodes 2 --hotgres-conf broker.attach_timeout=8
    lab fault unseen host=n1
    job=$(hold alice --gres=gpu:1)
    wait_started "$job"
    prints 'n2 1' as root squeue -h -j "$job" -O 'NodeList: ,RestartCnt:'
    assert_contains "$(as alice scontrol show job "$job")" 'SystemComment=hotgres: '
    assert_no_drained_node
}

@test "a site's prolog, epilog, licences and job_submit keep working" {
    cd "$BATS_TEST_TMPDIR"
    cat >script <<'END'
#!/bin/sh
echo "$SLURM_SCRIPT_CONTEXT $CUDA_VISIBLE_DEVICES $(/usr/bin/gpus-open)" >>/home/scripts
END
    cat >job_submit.lua <<'END'
function slurm_job_submit(job, partitions, uid)
    job.licenses = "solver:1"
    return slurm.SUCCESS
end
function slurm_job_modify(job, record, partitions, uid)
    return slurm.SUCCESS
end
END
    chmod +x script
    lab_up --nodes 2 --attach-ms 100 --copy script --copy job_submit.lua \
        --slurm-conf Prolog=/etc/slurm/script --slurm-conf Epilog=/etc/slurm/script \
        --slurm-conf Licenses=solver:1 --slurm-conf JobSubmitPlugins=lua
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    next=$(hold bob -w n2 --gres=gpu:1)
    wait_for prints Licenses job_field "$next" Reason
    as bob scancel "$next"
    finish "$job"
    uuid=$(gpus_of "$job")
    wait_for prints "prolog_slurmd $uuid $uuid"$'\n'"epilog_slurmd $uuid $uuid" \
        cat "$HOTGRES_LAB/home/scripts"
}
