#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the lab's variables

load guests

# moves COUNT: to and fro, ending on n2.
moves() {
    COMMAND_TIMEOUT=900 as root sh -ec 'for i in $(seq "$0"); do
        hotgres move gpu0 n$((2 - i % 2)); done' "$1" >/dev/null
}

daemons() {
    usage ctl "$(lab pid broker)"
    usage n1 "$(lab pid agent n1)"
    usage n2 "$(lab pid agent n2)"
}

# What a kernel or an agent could fail to give back.
leftovers() {
    on "$1" sh -c 'ls /dev /sys/class/uio /sys/bus/pci/devices
        grep . /sys/bus/pci/slots/*/power /proc/iomem; pgrep -c hotgres-agent'
}

@test "200 moves in a row leak no descriptor, memory, slot or minor" {
    guests_up --nodes 2 --pool a100:1 --slots 1 --host-limit 1
    moves 10
    mapfile -t before < <(daemons)
    kernels=$(leftovers n1 && leftovers n2)

    moves 200
    prints '[210,209]' fabric '[.attaches, .detaches]'
    assert_no_violation
    wait_for prints "$kernels" eval 'leftovers n1 && leftovers n2'
    mapfile -t after < <(daemons)
    for i in 0 1 2; do
        echo "descriptors and KiB: ${before[i]} -> ${after[i]}"
        assert_equal "${after[i]% *}" "${before[i]% *}"
        # malloc's arenas make the size too coarse to show a smaller leak.
        ((${after[i]#* } - ${before[i]#* } < 1024))
    done
    prints /dev/uio0 as alice srun -Q -w n1 --gres=gpu:1 gpus-open
}
