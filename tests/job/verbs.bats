#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# Shared regions over the verbs of a stock kernel: Soft-RoCE between guests.
# The tests that wait for a timeout are here too.

load job

export TRANSPORT=verbs COMMAND_TIMEOUT=900

setup_file() {
    pmix_lab_up --vm --nodes 4
    install_programs
    for node in n1 n2 n3 n4; do
        on "$node" /mnt/checkout/contrib/lab/vm/soft-roce
    done
}

packets() {
    on n1 cat /sys/class/infiniband/rxe0/ports/1/hw_counters/rcvd_pkts
}

# notices_silence NAME VARIABLE=VALUE...
notices_silence() {
    local runner
    step --nodelist=n1,n2,n3 --nodes=3 --output="/home/alice/$1.%t" \
        env HOTGRES_TIMEOUT=20 "${@:2}" /home/ranks 1 silence &
    runner=$!
    wait_for -t 300 grep -q survived "$HOTGRES_LAB/home/alice/$1.0"
    wait_for -t 300 grep -q survived "$HOTGRES_LAB/home/alice/$1.1"
    assert_contains "$(said "$1" 0 && said "$1" 1)" \
        'rank 2 is gone: it has not answered for 20 s'
    on n3 kill -CONT "$(said "$1" 2 | sed -n 's/^victim //p')"
    wait "$runner"
}

@test "the memory model holds on 2, 3 and 4 ranks" {
    before=$(packets)
    keeps_the_model 2 2 1
    (($(packets) > before + 1000))
    keeps_the_model 3 3 2
    keeps_the_model 4 4 3
}

@test "it holds for ranks that share a NIC" {
    keeps_the_model 4 2 4
}

@test "bad sizes, locks and calls are refused with the cause, and the job goes on" {
    passes 3 3 1 counters misuse
    step --nodes=2 prlimit --memlock=8388608 /home/ranks 1 pinned counters
}

@test "a rank that dies gives the others an error" {
    survives_a_death
}

@test "a rank that falls silent gives the others an error" {
    notices_silence verbs
    notices_silence tcp HOTGRES_TRANSPORT=tcp
}

@test "a listener turns away another user, who lacks the secret" {
    admits_only_with_the_secret
}

@test "a running job has no listener, and its memory is closed to another user" {
    is_closed_to_others rdma resource show cm_id
}

@test "all ranks use TCP if one may not open its NIC" {
    on n2 chmod 600 /dev/infiniband/uverbs0
    TRANSPORT=tcp passes 3 3 1 counters sharing
}
