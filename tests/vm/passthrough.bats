#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# tests/run: alone
# shellcheck disable=SC2016 # the jobs' variables
#
# Slurm's jobs on the guests of a guest that has an IOMMU. Each of their devices
# is a <hostdev> that the broker has leased through libvirt.

load guests

# shellcheck disable=SC2034 # for the helpers
COMMAND_TIMEOUT=1800 WAIT_TIMEOUT=900

setup_file() {
    guests_up --nested --nodes 2 --pool a100:1 --host-limit 2 --slots 1
}

# hostdevs GUEST: the kinds of those that it has.
hostdevs() {
    on hv virsh dumpxml "$1" | sed -n "s/.*<hostdev .*type='\([a-z]*\)'.*/\1/p" |
        sort | xargs
}

# hold_register USER NODE WORD: a job that sets its function's register, and
# reads it again when it is let go.
hold_register() {
    submit "$1" -w "$2" --gres=gpu:nvme:1 --wrap "node=\$(gpus-open)
        /home/memory poke \$node $3; ${HOLD_SCRIPT/sleep 0.5/sleep 5}
        /home/memory peek \$node; echo /dev/uio*"
}

@test "jobs on two hosts use functions of one device at once, each its own" {
    first=$(hold_register alice n1 a11ce000)
    second=$(hold_register bob n2 b0b0b000)
    wait_started "$first"
    wait_started "$second"
    prints '["n1","n2"]' devices \
        '[.devices[] | select(.type == "nvme" and .state == "busy").host] | sort'
    prints pci hostdevs n1
    prints pci hostdevs n2
    finish "$first"
    finish "$second"
    prints $'a11ce000\na11ce000\n/dev/uio0' job_output alice "$first"
    prints $'b0b0b000\nb0b0b000\n/dev/uio0' job_output bob "$second"
}

@test "a mediated device serves one guest's job, and the next one's, cleared" {
    read -r used spare < <(devices \
        '[.devices[] | select(.type == "share").name] | join(" ")')
    as root hotgres drain "$spare" --reason=test
    prints "$MEMORY_SIZE" as alice srun -Q -w n1 --gres=gpu:share:1 \
        sh -c '/home/memory fill $(gpus-open) A'
    assert_contains "$(hostdevs n1)" mdev
    prints 0 as bob srun -Q -w n2 --gres=gpu:share:1 \
        sh -c '/home/memory count $(gpus-open) A'
    prints n2 field "$used" host
    assert_contains "$(hostdevs n2)" mdev
    [[ $(hostdevs n1) != *mdev* ]]
}

@test "a job's device comes from the Ethernet pool, through the hypervisor" {
    job=$(submit alice -w n1 --gres=gpu:a100:1 --wrap \
        '/home/memory fill $(gpus-open) A; '"${HOLD_SCRIPT/sleep 0.5/sleep 5}")
    wait_started "$job"
    prints hv fabric '.devices[0].host'
    prints "$MEMORY_SIZE" on fabric /home/memory count /dev/shm/gpu0 A
    finish "$job"
    prints 0 as bob srun -Q -w n2 --gres=gpu:a100:1 \
        sh -c '/home/memory count $(gpus-open) A'
    assert_no_violation
    assert_no_drained_node
}
