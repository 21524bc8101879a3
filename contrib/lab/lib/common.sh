# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Messages and waiting, for every part of the lab.

say() {
    echo "hotgres-lab: $*" >&2
}

die() {
    say "$@"
    exit 1
}

usage_error() {
    say "$* (see hotgres-lab help)"
    exit 2
}

# logged FILE COMMAND...: keeps the output in FILE, and shows it on failure.
# The command runs as a job because "||" would switch off errexit inside it.
logged() {
    "${@:2}" </dev/null >"$1" 2>&1 &
    wait $! && return
    tail -n 30 "$1" >&2
    die "that failed; the whole log is $1"
}

# await WHAT COMMAND...: returns once the command succeeds.
await() {
    local deadline=$((SECONDS + 90))
    # A guest is slow, and one inside a guest takes minutes to boot.
    [[ ! -e $STATE/hosts/n1/hypervisor && $STATE != /run/lab/instance/* ]] ||
        deadline=$((SECONDS + 300))
    [[ ! -e $STATE/hosts/hv ]] || deadline=$((SECONDS + 900))
    until "${@:2}"; do
        ((SECONDS < deadline)) || die "gave up waiting for $1"
        sleep 0.02
    done
}

# Waits for the jobs with these ids, and fails if one did.
wait_all() {
    local job status=0
    for job; do
        wait "$job" || status=1
    done
    return $status
}

# contains WORD LIST...
contains() {
    [[ " ${*:2} " == *" $1 "* ]]
}

# A daemon that kept the caller's descriptors would hold its pipes and locks.
close_descriptors() {
    local fd
    for fd in /proc/self/fd/*; do
        fd=${fd##*/}
        ((fd < 3)) || exec {fd}>&-
    done
}
