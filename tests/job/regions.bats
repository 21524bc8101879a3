#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Shared regions over TCP, as an ordinary user. model.c and faults.c have the
# programs, and verbs.bats runs them over verbs.

load job

export TRANSPORT=tcp

setup_file() {
    pmix_lab_up --nodes 4
    install_programs
}

@test "the memory model holds on 2, 3 and 4 ranks" {
    keeps_the_model 2 2 1
    keeps_the_model 3 3 2
    keeps_the_model 4 4 3
}

@test "it holds for ranks that share a host, and for a single rank" {
    keeps_the_model 4 2 4
    keeps_the_model 3 1 5
    passes 1 1 6 counters random
}

@test "a rank can use more separate pages than it can have mappings" {
    passes 2 1 1 scatter
}

@test "bad sizes, locks and calls are refused with the cause, and the job goes on" {
    passes 3 3 1 counters misuse
}

@test "a launch without PMIx is refused" {
    run -1 as alice srun --quiet --mpi=none /home/ranks 1
    assert_contains "$output" 'not launched with PMIx: start it with srun --mpi=pmix'
}

@test "a bad setting in one rank fails the join in all" {
    while IFS='|' read -r setting cause; do
        run -1 step --nodes=2 --label sh -c \
            "[ \$SLURM_PROCID = 0 ] || export $setting; exec /home/ranks 1" </dev/null
        assert_contains "$output" "0: ranks: rank 1: $cause"
        assert_contains "$output" "1: ranks: rank 1: $cause"
    done <<'END'
HOTGRES_TRANSPORT=udp|HOTGRES_TRANSPORT is neither verbs nor tcp
HOTGRES_TRANSPORT=verbs|HOTGRES_TRANSPORT is verbs, but the job has no RDMA NIC
HOTGRES_MAP=/etc/passwd|cannot read HOTGRES_MAP
END
    run -1 step env HOTGRES_TIMEOUT=1m /home/ranks 1
    assert_contains "$output" 'HOTGRES_TIMEOUT is not from 1 to 86400 seconds'
}

@test "a rank that never joins is not waited for past the timeout" {
    # shellcheck disable=SC2016 # for the tasks
    run -1 step --nodes=2 sh -c \
        '[ $SLURM_PROCID = 1 ] || HOTGRES_TIMEOUT=1 exec /home/ranks 1'
    assert_contains "$output" 'not all of the 2 ranks have joined'
}

@test "a rank that dies gives the others an error" {
    survives_a_death
}

@test "faults outside a region are the program's own" {
    passes 2 1 1 handler
    run -139 step prlimit --core=0 /home/ranks 1 crash
    run -139 step prlimit --core=0 /home/ranks 1 once
}

@test "a thread that is cancelled finishes its access first" {
    passes 2 2 1 cancel
}

@test "a listener turns away another user, who lacks the secret" {
    admits_only_with_the_secret
}

@test "a running job has no listener, and its memory is closed to another user" {
    is_closed_to_others ss -Hatnp
}
