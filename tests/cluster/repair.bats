#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Fencing, adoption, a device that keeps failing and a full disk, among real
# daemons. The tests share a lab, and leave the pool whole for the next.

load helpers
load jobs
load faults

setup_file() {
    lab_up --nodes 2 --pool a100:2 --hotgres-conf broker.fence_command=/home/fence \
        --hotgres-conf broker.fence_after=1 --hotgres-conf broker.fence_timeout=1 \
        --hotgres-conf broker.attach_timeout=20 --hotgres-conf 'fabric ee.timeout=2'
}

# fence_does SCRIPT
fence_does() {
    printf '#!/bin/sh\n%s\n' "$1" >"$HOTGRES_LAB/home/fence.new"
    chmod 755 "$HOTGRES_LAB/home/fence.new"
    mv "$HOTGRES_LAB/home/fence"{.new,}
}

# What a power cut does to the node's hold on its GPUs.
let_go() {
    local address
    for address in $(fabric ".devices[] | select(.host == \"$1\").address"); do
        on "$1" sh -c "echo 1 >/sys/bus/pci/devices/$address/remove"
        wait_for on "$1" test ! -e "/sys/bus/pci/devices/$address"
    done
}

# Prints the uid of each fence.
fences_of() {
    as root hotgres history --json |
        jq ".events[] | select(.action == \"fenced\" and .node == \"$1\").uid"
}

assert_both_go_to() {
    wait_for all_are_connected
    assert_equal "$(as alice srun -w "$1" --gres=gpu:2 gpus-open | wc -l)" 2
    wait_for all_agree
    assert_no_violation
}

@test "what is wired before the first start is adopted in place" {
    lab kill broker
    on ctl sh -c 'rm /var/lib/hotgres/hotgres.db*'
    lab fault move gpu0 n1
    lab fault move gpu1 n1
    lab start broker
    assert_both_go_to n1
    prints 0 fabric .detaches
}

@test "a silent node keeps its devices until fence_command succeeds" {
    assert_both_go_to n1
    fence_does 'exit 3'
    lab kill agent n1
    wait_for log_has broker 'fence_command has failed for n1: .* code 3'
    fence_does 'sleep 600'
    wait_for log_has broker 'fence_command has failed for n1: it did not end within 1 s'
    # shellcheck disable=SC2016 # the command's pid
    fence_does 'echo $$ >/tmp/fence.pid; exec sleep 600'
    # shellcheck disable=SC2016 # for that host's shell
    wait_for on ctl sh -c 'kill -0 "$(cat /tmp/fence.pid)"'
    lab kill broker
    # shellcheck disable=SC2016 # for that host's shell
    wait_for on ctl sh -c '! grep -s "^State:.[^Z]" "/proc/$(cat /tmp/fence.pid)/status"'
    lab start broker
    prints 'gpu0 gpu1' wired_to n1
    wait_for as carol hotgres reconcile --dry-run
    run -0 as carol hotgres reconcile --dry-run
    assert_contains "$output" 'its agent is away, with 2 of'

    let_go n1
    # shellcheck disable=SC2016 # the command's arguments
    fence_does '[ "$*" = n1 ]'
    wait_for prints '' wired_to n1
    fence_does 'exit 3'
    lab start agent n1
    assert_both_go_to n2
}

@test "an administrator's fence requeues the node's job, and nobody else may fence" {
    local job
    fence_does 'exit 3'
    job=$(hold alice -w n2 --gres=gpu:2)
    wait_started "$job"
    run -1 as carol hotgres fence n2
    assert_contains "$output" 'its agent is connected'
    run -1 as carol hotgres fence n9
    assert_contains "$output" 'there is no pool node n9'
    lab kill agent n2
    let_go n2
    run -1 as alice hotgres fence n2
    assert_contains "$output" 'permission denied'
    run -1 as alice hotgres reconcile
    assert_contains "$output" 'permission denied'
    run -1 as carol hotgres fence n2,n1
    assert_contains "$output" 'n1 is not off'
    run -0 as carol hotgres fence --dry-run 'n[2]'
    assert_contains "$output" 'would fence n2, and unplug: gpu'
    prints '' fences_of n2
    run -0 as carol hotgres fence n2
    assert_contains "$output" 'n2 is fenced'
    wait_for prints "$(as carol id -u)" fences_of n2
    wait_for prints 1 job_field "$job" RestartCnt
    as alice scancel "$job"
    wait_for prints '' wired_to n2
    wait_for as root sh -c 'hotgres history | grep "detached.* n2 .*after a fence"'
    lab start agent n2
    assert_both_go_to n1
}

@test "a full disk refuses new leases and loses none" {
    local running waiting
    lab kill broker
    on ctl sh -ec 'cd /var/lib; cp -a hotgres /tmp/store
        mount -t tmpfs -o size=8m store hotgres; cp -a /tmp/store/. hotgres'
    lab start broker
    running=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$running"
    run ! on ctl cp /dev/zero /var/lib/hotgres/filler
    waiting=$(hold bob -w n2 --gres=gpu:1)
    wait_for log_has broker 'nothing is granted or moved until the store works.* full'
    run ! starts "$waiting"
    prints '' wired_to n2

    lab kill broker
    on ctl rm /var/lib/hotgres/filler
    prints "$running" on ctl setpriv --reuid=hotgres sqlite3 /var/lib/hotgres/hotgres.db \
        'SELECT job FROM lease'
    lab start broker
    wait_started "$waiting"
    finish "$running"
    finish "$waiting"
    assert_both_go_to n2
}

@test "a lost store is noticed though everything else has restarted" {
    local log=$HOTGRES_LAB/log/broker.log before
    assert_both_go_to n2
    lab kill broker
    before=$(grep -c 'the store is older' "$log" || true)
    on ctl sh -c 'rm /var/lib/hotgres/hotgres.db*'
    lab kill agent n1 && lab start agent n1
    lab kill agent n2 && lab start agent n2
    restart_slurmctld
    lab start broker
    wait_for prints $((before + 1)) grep -c 'the store is older' "$log"
    wait_for all_are_connected
    wait_for all_agree
    assert_no_violation
}

# The devices stay failed, so this is the last.
@test "a requeue for a lost device ends a suspension, and no hold" {
    local suspended held
    suspended=$(hold alice -w n1 --gres=gpu:1)
    held=$(hold bob -w n2 --gres=gpu:1)
    wait_started "$suspended"
    wait_started "$held"
    as root scontrol suspend "$suspended,$held"
    wait_frozen n1 "$suspended"
    wait_frozen n2 "$held"
    as root scontrol hold "$held"
    lab fault pull
    wait_for prints $'1\n1' job_field "$suspended,$held" RestartCnt
    wait_for prints $'PENDING\nPENDING' job_state "$suspended,$held"
    (($(job_field "$suspended" PriorityLong) > 0))
    prints 0 job_field "$held" PriorityLong
}
