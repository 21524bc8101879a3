#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck disable=SC2016 # the lab's variables
#
# What a move leaks, the broker leaks 200 times here and each agent 100 times.

load guests

# moves COUNT: to and fro, ending on n2.
moves() {
    COMMAND_TIMEOUT=900 as root sh -ec 'for i in $(seq "$0"); do
        hotgres move gpu0 n$((2 - i % 2)); done' "$1" >/dev/null
}

# usage HOST DAEMON: prints its descriptors, its shared mappings, and the blocks
# and bytes of its heap. Fails while it has a child.
usage() {
    on "$1" sh -ec 'read -r pid _ <"/run/lab/$0.pid"
        [ -z "$(pgrep -P "$pid")" ]
        echo $(ls "/proc/$pid/fd" | wc -l) $(grep -c " rw-s " "/proc/$pid/maps") \
            $(od -An -td8 "/tmp/heap.$pid")' "$2"
}

# at_rest HOST DAEMON: notes its usage, if that is the same twice in a row.
at_rest() {
    local first
    first=$(usage "$@") && prints "$first" usage "$@" &&
        echo "$first" >"$BATS_TEST_TMPDIR/$1"
}

# grew_at_most HOST DAEMON DESCRIPTORS MAPPINGS BLOCKS BYTES
grew_at_most() {
    local before now i limits=("${@:3}")
    read -ra before <"$BATS_TEST_TMPDIR/$1"
    read -ra now < <(usage "$1" "$2") || return
    echo "$2 on $1: ${before[*]} -> ${now[*]}" | tee "$BATS_TEST_TMPDIR/growth"
    for i in 0 1 2 3; do
        ((before[i] > 0 && now[i] - before[i] <= limits[i])) || return
    done
}

assert_growth() {
    wait_for grew_at_most "$@"
    sed 's/^/# /' "$BATS_TEST_TMPDIR/growth" >&3
}

# What a kernel or an agent could fail to give back.
leftovers() {
    on "$1" sh -c 'ls /dev /sys/class/uio /sys/bus/pci/devices
        grep . /sys/bus/pci/slots/*/power /proc/iomem'
}

@test "200 moves in a row leak no descriptor, memory, slot or minor" {
    gcc -O2 -shared -fPIC -o "$BATS_TEST_TMPDIR/heap.so" "$BATS_TEST_DIRNAME/heap.c"
    # The history is full before the count begins, and GLib caches no blocks.
    guests_up --nodes 2 --pool a100:1 --slots 1 --host-limit 1 \
        --hotgres-conf broker.history_limit=10 --copy "$BATS_TEST_TMPDIR/heap.so" \
        --env LD_PRELOAD=/etc/slurm/heap.so --env G_SLICE=always-malloc
    moves 10
    wait_for at_rest n1 agent
    wait_for at_rest n2 agent
    wait_for at_rest ctl broker
    kernels=$(leftovers n1 && leftovers n2)

    moves 200
    prints '[210,209]' fabric '[.attaches, .detaches]'
    assert_no_violation
    wait_for prints "$kernels" eval 'leftovers n1 && leftovers n2'
    assert_growth n1 agent 0 0 10 2000
    assert_growth n2 agent 0 0 10 2000
    # The first listing that overlaps a move adds a second connection for good:
    # three descriptors, and about 60 blocks of 23,000 bytes.
    assert_growth ctl broker 3 0 150 40000
    prints /dev/uio0 as alice srun -Q -w n1 --gres=gpu:1 gpus-open
}
