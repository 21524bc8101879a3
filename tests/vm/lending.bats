#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# shellcheck disable=SC2016 # the jobs' variables
#
# alice lends gpu0 from n2, a libvirt desktop, under real hot-plug and cgroup v2.

load guests
load ../cluster/lending

setup_file() {
    # The stand-in has no video memory to read, and emulation keeps a guest busy.
    guests_up --fabric libvirt --nodes 2 --pool a100:1 --desktop n2 \
        --slurm-conf KillWait=600 --hotgres-conf 'lender n2.vram=off' \
        --hotgres-conf 'lender n2.cpu_limit=100'
    write_borrower
}

@test "a libvirt desktop's GPU goes to a job, and neither finds the other's data" {
    owner_returns n2
    as alice --on n2 hotgres lend
    wait_for shows gpu0 'owned n2: a login session is in use'
    as alice --on n2 sh -c '/home/memory fill $(gpus-open) A'
    job=$(submit bob --gres=gpu:1 --gpu-lent --wrap '
        /home/memory count $(gpus-open) A >found
        /home/memory fill $(gpus-open) B
        exec /home/borrow stubborn')
    wait_blocked "$job"

    owner_leaves n2
    wait_started "$job"
    prints gpu0 wired_to n1
    prints 0 cat "$HOTGRES_LAB/home/bob/found"

    owner_returns n2
    wait_for shows gpu0 'owned n2: a login session is in use'
    prints 0 as alice --on n2 sh -c '/home/memory count $(gpus-open) B'
    was_signalled "$job"
    wait_for has_no_process bob n1
    wait_requeued "$job" 1
    prints 0 fabric .violations
}
