#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the job's variables
#
# The agent's AMD table on a real kernel, under the lab's stand-in driver.

load guests

setup_file() {
    guests_up --nodes 2 --pool mi210:3 --driver amdgpu --host-limit 3
}

@test "a job gets render nodes, /dev/kfd and each GPU's unique id" {
    run -0 as alice srun -Q -w n1 --gres=gpu:3 \
        sh -ec ': </dev/kfd; gpus-open | xargs; echo $HOTGRES_GPUS'
    assert_equal "${lines[0]}" "$(echo /dev/dri/renderD{128..130})"
    [[ ${lines[1]} =~ ^(GPU-[0-9a-f]{16},?){3}$ ]]
    assert_contains "${lines[1]}" "$(fabric '.devices[0].uuid[:12]')"
}

@test "a node drains if, and only if, a GPU's leaving breaks /dev/kfd (H10)" {
    wait_pool_idle
    for device in gpu0 gpu1 gpu2; do
        as root hotgres move "$device" n1
    done
    as root hotgres move gpu0 n2
    assert_no_drained_node
    stand_in n1 break_kfd 1
    as root hotgres move gpu1 n2
    wait_for node_drains n1 '/dev/kfd no longer opens'
    assert_no_violation
}

@test "the lab refuses a guest whose clock is wrong, and sets it after a pause" {
    prints hpet on n2 cat /sys/devices/system/clocksource/clocksource0/current_clocksource
    on n2 date -s '+2 minutes'
    run -1 lab start guest n2
    assert_contains "$output" 'the clock of n2 is off by'
    lab pause guest n2
    lab resume guest n2
    lab start guest n2
}
