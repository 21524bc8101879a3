#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the jobs' variables
#
# The libvirt driver with a real libvirtd, moving regions of memory. For real
# PCI devices, see nested.bats.

load guests

setup_file() {
    guests_up --fabric libvirt --nodes 2 --pool a100:3 --hotplug acpi,native \
        --host-limit 3
}

fabric_is() {
    prints "$1" as alice sh -c 'hotgres info --json | jq .fabrics[0].up'
}

# The fewest of three counts, as a call in flight has some of its own.
descriptors() {
    on ctl sh -c 'for _ in 1 2 3; do ls "/proc/$0/fd" | wc -l; done' \
        "$(lab pid broker)" | sort -n | sed -n 1p
}

@test "a job's devices come to one guest, and go on cleared to the next" {
    as alice srun -Q -w n2 --gres=gpu:3 \
        sh -c 'for node in $(gpus-open); do /home/memory fill $node A; done'
    prints 'gpu0 gpu1 gpu2' wired_to n2
    prints '0 0 0' as bob srun -Q -w n1 --gres=gpu:3 \
        sh -c 'for node in $(gpus-open); do /home/memory count $node A; done | xargs'
    prints 'gpu0 gpu1 gpu2' wired_to n1
    prints '[6,3,0]' fabric '[.attaches, .detaches, .violations]'
}

@test "a device that its guest has not given up goes to no other" {
    wait_pool_idle
    as root hotgres move gpu0 n2
    # Without a slot to switch off, the agent only removes it from the kernel,
    # and the guest takes five seconds over libvirt's request.
    on n2 mount -t tmpfs none /sys/bus/pci/slots
    as root hotgres move gpu0 n1
    on n2 umount /sys/bus/pci/slots
    kernel_said n2 'Powering off due to button press'
    prints 'detach vm="n2" attach vm="n1"' eval \
        'grep -aPo "reason=\K(at|de)tach vm=\S+" "$HOTGRES_LAB/log/libvirtd-fabric.log" |
            tail -n 2 | xargs -d "\n"'
    prints 0 fabric .violations
}

@test "a restart of libvirtd disturbs no job, and devices move again after it" {
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    before=$(descriptors)
    lab kill fabric
    wait_for fabric_is false
    waiting=$(submit bob -w n2 --gres=gpu:2 --wrap 'gpus-open | wc -l')
    lab start fabric
    wait_job "$waiting" COMPLETED
    prints 2 job_output bob "$waiting"
    finish "$job"
    prints 1 start_count "$job"
    wait_for eval "((\$(descriptors) <= $before))"
}

@test "the devices of a guest that is switched off return to the pool, cleared" {
    job=$(submit alice -w n2 --gres=gpu:3 --no-requeue --wrap \
        'for node in $(gpus-open); do /home/memory fill $node A; done; '"$HOLD_SCRIPT")
    wait_started "$job"
    crash n2
    wait_for prints '[null]' devices '[.devices[].host] | unique'
    prints "$MEMORY_SIZE" on fabric /home/memory count /dev/shm/gpu0 A
    revive n2
    for node in n1 n2; do
        prints '0 0 0' as bob srun -Q -w "$node" --gres=gpu:3 sh -c \
            'for node in $(gpus-open); do /home/memory count $node A; done | xargs'
    done
}
