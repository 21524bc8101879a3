#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the jobs' variables
#
# A real kernel's hot-plug: by ACPI on n1, and by PCI Express itself on n2.

load guests

setup_file() {
    guests_up --nodes 2 --pool a100:5 --hotplug acpi,native --host-limit 4
}

# refuses CAUSE ARG...: hotgres does, for root.
refuses() {
    local said
    ! said=$(as root hotgres "${@:2}" 2>&1) && assert_contains "$said" "$1"
}

@test "the next user, on the next host, reads none of what a job wrote" {
    only gpu0
    job=$(submit alice -w n1 --gres=gpu:1 --wrap \
        '/home/memory fill $(gpus-open) A; '"$HOLD_SCRIPT")
    wait_started "$job"
    # The memory is the hypervisor's, and would travel with the device.
    prints "$MEMORY_SIZE" on fabric /home/memory count /dev/shm/gpu0 A
    finish "$job"
    prints 0 as bob srun -Q -w n2 --gres=gpu:1 \
        sh -c '/home/memory count $(gpus-open) A'
    prints gpu0 wired_to n2
    as alice srun -Q -w n1 --gres=gpu:1 true

    kernel_said n1 'acpiphp: Slot'
    kernel_said n1 'pci 0000:03:00.0: \[1af4:1110\]'
    run ! kernel_said n1 'pciehp: Slot.*(Card present|Link Up)'
    kernel_said n2 'pciehp: Slot.*(Card present|Link Up)'
    # The agent switched the slot off: no button, and no five seconds' wait.
    run ! kernel_said n2 'Powering off due to button'
    assert_no_violation
}

@test "the agent waits for a driver that binds late (H2)" {
    only gpu1
    driver=/sys/bus/pci/drivers/uio_pci_generic
    on n1 sh -c "echo 1af4 1110 >$driver/remove_id"
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_for log_has agent-n1 'is arriving: no driver has taken it'
    prints attaching field gpu1 state
    [ ! -e "$HOTGRES_LAB/home/alice/started.$job" ]
    on n1 sh -c "echo 1af4 1110 >$driver/new_id"
    wait_started "$job"
    assert_contains "$(gpus_of "$job")" /dev/uio
    finish "$job"
}

@test "a device without room for its BAR is refused, with the remedy (H3)" {
    only gpu2
    lab fault no-bar device=gpu2 times=1
    run ! as root hotgres move gpu2 n1
    assert_contains "$output" 'BAR 2 has no address'
    assert_contains "$output" 'prefetchable memory window of bridge 0000:02:'
    assert_contains "$output" 'pci=realloc,hpmmioprefsize='
    kernel_said n1 'BAR 2.*(failed to assign|no space)'
    lab fault clear
    prints failed field gpu2 state
    as root hotgres resume gpu2
    wait_for prints null fabric '.devices[2].host'
    assert_no_drained_node
}

@test "a device that a process outside any job holds is not removed (H4)" {
    only gpu1
    as root hotgres move gpu1 n1
    address=$(field gpu1 address)
    node=/dev/$(on n1 ls "/sys/bus/pci/devices/$address/uio")
    holder=$(in_background root n1 "sleep 600 3<$node")
    wait_for prints sleep on n1 cat "/proc/$holder/comm"
    run ! as root hotgres move gpu1 n2
    assert_contains "$output" "process $holder (sleep) of root has $node open"
    on n1 test -e "/sys/bus/pci/devices/$address/driver"
    on n1 kill "$holder"
    wait_for as root hotgres move gpu1 n2
    assert_no_violation
}

@test "a mapping that outlives its job keeps the device from the next user" {
    only gpu0
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    node=$(gpus_of "$job")
    spy=$(in_background alice n1 "/home/memory watch $node")
    wait_for on n1 grep -q resource2 "/proc/$spy/maps"
    finish "$job"
    wait_for reason_has gpu0 "process $spy (memory) of alice has resource2 mapped"

    next=$(submit bob -w n1 --gres=gpu:1 --wrap '/home/memory fill $(gpus-open) B')
    wait_blocked "$next"
    run ! as root hotgres move gpu0 n2
    on n1 kill "$spy"
    wait_job "$next" COMPLETED
    prints '' on n1 cat "/tmp/$spy.out"
}

@test "a mapping that outlives its device cannot read the next one in the port" {
    only gpu3
    lab fault ports n1 3
    job=$(hold alice -w n1 --gres=gpu:1 --no-requeue)
    wait_started "$job"
    address=$(field gpu3 address)
    spy=$(in_background alice n1 "/home/memory watch $(gpus_of "$job")")
    wait_for on n1 grep -q resource2 "/proc/$spy/maps"
    lab fault move gpu3 pool
    wait_for queue_is_empty

    # The port stays empty, also across a restart of the agent.
    as root hotgres resume gpu4
    lab kill agent n1
    lab start agent n1
    wait_for refuses "process $spy (memory) of alice has" move gpu4 n1
    only gpu4
    next=$(submit bob -w n1 --gres=gpu:1 --wrap '/home/memory fill $(gpus-open) B')
    wait_blocked "$next"
    prints null fabric '.devices[4].host'
    assert_contains "$(as bob hotgres why "$next")" \
        "No pool job starts on n1: a device has vanished, and process $spy (memory)"

    # The danger is real: a device that somebody else plugs in does show.
    lab fault move gpu4 n1
    wait_for reason_has gpu4 "process $spy (memory) of alice has"
    prints "$address" fabric '.devices[4].address'
    on fabric /home/memory fill /dev/shm/gpu4 X
    wait_for prints X on n1 cat "/tmp/$spy.out"
    [ ! -s "$HOTGRES_LAB/home/bob/slurm-$next.out" ]
    on n1 kill "$spy"
    wait_job "$next" COMPLETED
    prints X on n1 cat "/tmp/$spy.out"
}

@test "what a crashed host left in a device is cleared before the next user" {
    only gpu1
    job=$(submit alice -w n2 --gres=gpu:1 --no-requeue --wrap \
        '/home/memory fill $(gpus-open) A; '"$HOLD_SCRIPT")
    wait_started "$job"
    crash n2
    prints "$MEMORY_SIZE" on fabric /home/memory count /dev/shm/gpu1 A
    revive n2
    prints 0 as bob srun -Q -w n1 --gres=gpu:1 \
        sh -c '/home/memory count $(gpus-open) A'
    assert_no_violation
}
