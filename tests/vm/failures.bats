#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Devices that fail under a running job, beside another job on the same node.

load guests

setup_file() {
    guests_up --nodes 1 --pool a100:4 --hotplug surprise --host-limit 4
}

start_bystander() {
    bystander=$(hold bob --gres=gpu:1)
    wait_started "$bystander"
}

# device_of JOB
device_of() {
    devices ".devices[] | select(.jobs == [$1]).name"
}

# bridge_of DEVICE
bridge_of() {
    printf '0000:02:%02x.0' "$(fabric ".devices[] | select(.name == \"$1\").port")"
}

assert_bystander_ends_well() {
    finish "$bystander"
    prints 1 start_count "$bystander"
    assert_no_drained_node
}

@test "a surprise removal requeues its job with the cause, and no other" {
    start_bystander
    job=$(hold alice --gres=gpu:1)
    wait_started "$job"
    device=$(device_of "$job")
    # QEMU takes the device away at once, and the kernel finds the slot empty.
    on n1 setpci -s "$(bridge_of "$device")" CAP_EXP+18.w=0708:0708
    wait_state "$device" failed
    wait_for kernel_said n1 'pciehp: Slot.*Card not present'
    reason_has "$device" 'vanished from n1 without warning'
    wait_for log_has slurmctld "$device in slot . of n1.*vanished"
    wait_started "$job" 2
    [ "$(device_of "$job")" != "$device" ]
    finish "$job"
    assert_bystander_ends_well
}

@test "a fatal PCIe error on its port ends a job with the cause, and no other" {
    start_bystander
    job=$(hold alice --gres=gpu:1 --no-requeue)
    wait_started "$job"
    device=$(device_of "$job")
    port=$(fabric ".devices[] | select(.name == \"$device\").port")
    on fabric virsh qemu-monitor-command n1 --hmp \
        "pcie_aer_inject_error pci.$((port + 3)) MALF_TLP"
    wait_for kernel_said n1 'PCIe Bus Error: severity=Uncorrect'
    wait_state "$device" failed
    reason_has "$device" 'PCIe error'
    wait_for log_has slurmctld "$device in slot . of n1.*PCIe error"
    wait_for prints "$bystander" as root squeue --noheader --format=%i
    assert_bystander_ends_well
}
