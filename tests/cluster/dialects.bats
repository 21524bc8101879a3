#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# shellcheck disable=SC2016 # the jobs' variables
#
# A flow of jobs on each API by itself, through a fabric that takes its time,
# loses answers and has its broker killed. The tasks and the simulator judge.

load helpers
load jobs

flow() {
    lab_up --fabric "$1" --auth --attach-ms 20 --detach-ms 20 \
        --hotgres-conf 'fabric ee.timeout=10'
    write_task
    as alice srun -w n1 --gres=gpu:8 /home/task 8 0
    as bob bash -c 'for i in $(seq 24); do
        gpus=$((i * 3 % 8 + 1))
        sbatch -t 1 -w n$((i % 4 + 1)) --gres=gpu:$gpus /home/task $gpus 0.2
    done'
    wait_for ran_at_least 4
    lab fault no-reply call=attach times=1
    lab fault no-reply call=detach times=1
    lab fault expire
    wait_for -t 180 ran_at_least 12
    lab kill broker
    lab start broker
    wait_for -t 400 queue_is_empty
    prints 25 as root sh -c 'squeue -h -t COMPLETED | wc -l'
    prints '' cat "$HOTGRES_LAB/home/log/wrong"
    wait_pool_idle
    assert_no_drained_node
    assert_no_violation
}

@test "a flow of jobs on redfish" {
    flow redfish
}

@test "a flow of jobs on redfish-patch-links" {
    flow redfish-patch-links
}

@test "a flow of jobs on redfish-patch-endpoints" {
    flow redfish-patch-endpoints
}

@test "a flow of jobs on redfish-blocks" {
    flow redfish-blocks
}

@test "a flow of jobs on liqid" {
    flow liqid
}

@test "a flow of jobs on cdim" {
    flow cdim
}

@test "a flow of jobs on cdim-oss" {
    flow cdim-oss
}

@test "a flow of jobs on script" {
    flow script
}
