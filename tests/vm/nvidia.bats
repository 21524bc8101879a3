#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the jobs' variables
#
# The agent's NVIDIA table on a real kernel, under the lab's stand-in driver and
# tests/vm/nvidia-smi. Each test uses devices of its own.

load guests

setup_file() {
    guests_up --nodes 2 --pool a100:7 --driver nvidia --host-limit 6 \
        --hotgres-conf broker.detach_timeout=20
}

# Prints the node of a device that is on n1.
node_of() {
    on n1 awk '/Device Minor/ { print "/dev/nvidia" $3 }' \
        "/proc/driver/nvidia/gpus/$(field "$1" address)/information"
}

install_smi() {
    on n1 install /mnt/checkout/tests/vm/nvidia-smi /usr/bin
}

@test "the shared nodes exist before a node's first job starts (H9)" {
    only gpu0
    run ! on n1 sh -c 'ls /dev/nvidia* || grep nvidia-uvm /proc/devices'
    prints "$(fabric '.devices[0].uuid')" as alice srun -Q -w n1 --gres=gpu:1 \
        sh -ec ': </dev/nvidiactl </dev/nvidia-uvm; gpus-open'
}

@test "a GPU whose driver does not scrub passes to no other user" {
    only gpu1
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    stand_in n1 keep_memory 1
    as alice --on n1 sh -c "echo secret >$(node_of gpu1)"
    finish "$job"
    wait_state gpu1 failed
    reason_has gpu1 RMDisableScrubOnFree
    stand_in n1 keep_memory 0
    on fabric grep -aq secret /dev/shm/gpu1
    next=$(submit bob --gres=gpu:1 --wrap true)
    wait_blocked "$next"
    as root scancel "$next"
}

@test "what a crashed host left in a GPU is overwritten before the next user" {
    only gpu6
    job=$(submit alice -w n2 --gres=gpu:1 --no-requeue --wrap \
        "exec 3>/dev/nvidia0; echo secret >&3; $HOLD_SCRIPT")
    wait_started "$job"
    crash n2
    on fabric grep -aq secret /dev/shm/gpu6
    revive n2
    prints 0 as bob srun -Q -w n2 --gres=gpu:1 \
        sh -c 'tr -d "\0" </dev/nvidia0 | wc -c'
}

@test "a failure of NVML is an error, and not an absence of GPUs (H8)" {
    stand_in n1 hide_uuid 1
    run ! as root hotgres move gpu2 n1
    assert_contains "$output" 'load NVML'
    stand_in n1 hide_uuid 0
    prints 'failed n1' devices '.devices[2] | "\(.state) \(.host)"'
    as root hotgres resume gpu0
    wait_for prints 'warm n1' devices '.devices[0] | "\(.state) \(.host)"'
}

@test "persistence mode goes off for a removal, and on if that is abandoned (H6)" {
    install_smi
    as root hotgres resume gpu3
    as root hotgres move gpu3 n1
    address=$(field gpu3 address)
    on n1 nvidia-smi -i "$address" -pm 1
    on n1 touch /run/stubborn
    run ! as root hotgres move gpu3 n2
    assert_contains "$output" nvidia-persiste
    wait_for prints '1 0 1' on n1 xargs -a /run/modes
    on n1 rm /run/stubborn
    on n1 nvidia-smi -i "$address" -pm 0
    wait_for prints null field gpu3 reason

    on n1 nvidia-smi -i "$address" -pm 1
    as root hotgres move gpu3 n2
    prints '1 0 1 0 1 0' on n1 xargs -a /run/modes
    assert_no_violation
}

@test "a failure of nvidia-smi leaves the GPU where it is (H8)" {
    install_smi
    as root hotgres move gpu4 n1
    on n1 touch /run/broken
    run ! as root hotgres move gpu4 n2
    assert_contains "$output" 'Unable to determine the device handle'
    prints n1 fabric '.devices[4].host'
    on n1 rm /run/broken
    assert_no_violation
}

@test "a removal that hangs drains the node, and the GPU goes to nobody (H5)" {
    as root hotgres move gpu5 n1
    stand_in n1 jam 1
    run ! as root hotgres move gpu5 n2
    assert_contains "$output" 'has not removed it within 20 s'
    wait_for node_drains n1 'has not removed it'
    prints 'failed n1' devices '.devices[5] | "\(.state) \(.host)"'
    # The agent still serves, with its child asleep in the kernel.
    on n1 sh -c 'ps -C hotgres-agent -o state= | grep -q D'
    as root scontrol update NodeName=n1 State=RESUME
    only gpu0
    as alice srun -Q -w n1 --gres=gpu:1 true
    prints n1 fabric '.devices[5].host'
    assert_no_violation
}
