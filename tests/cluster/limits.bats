#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# The broker's stated limits, tried by ordinary users while its memory is capped.

load helpers
load guards

setup_file() {
    guards_up
    cap_memory hotgres "$(lab pid broker)" 128
}

# is_refused CAUSE HOW MESSAGE: well before a silent peer would be dropped.
is_refused() {
    prints closed as alice /mnt/checkout/tests/cluster/speak "${@:2}"
    wait_for log_has broker "has left: $1"
}

padded() {
    jq -cn "{op: \"info\", padding: (\"x\" * $1)}"
}

nested() {
    jq -cn "{op: \"info\", padding: (reduce range($1) as \$i (0; [.]))}"
}

@test "a request that is too large, too deep or empty is refused" {
    local message
    for message in "$(padded 8000)" "$(nested 15)"; do
        assert_contains \
            "$(as alice /mnt/checkout/tests/cluster/speak sealed "$message")" \
            '"op":"info"'
    done
    is_refused 'a line is longer than 12288 bytes' sealed "$(padded 10000)"
    is_refused 'a credential is compressed' compressed "$(padded 100000)"
    is_refused 'a message nests deeper than 16' sealed "$(nested 16)"
    is_refused 'malformed payload' sealed ''
    run ! as alice bash -c 'exec cat /dev/zero >/dev/tcp/ctl/6830'
    ((status != 124))
    wait_for log_has broker 'has left: a line is longer than 256 bytes'
}

@test "a user with too many connections is refused, and others are served" {
    script one '[{op: "info"}]'
    rogue many carol n1 ctl 6830 33 once /home/one.json
    wait_for log_has many '^too many connections'
    as bob hotgres info
}

@test "floods keep out neither other users, agents, slurmctld nor jobs" {
    local broker lines start=$SECONDS
    broker=$(lab pid broker)
    lines=$(wc -l <"$HOTGRES_LAB/log/broker.log")
    script burst '[range(500) | {op: "info"}]'
    rogue greedy alice ctl ctl 6830 16 flood /home/burst.json
    wait_for log_has greedy '^too many requests'
    rogue deaf alice n2 ctl 6830 16 deaf /home/burst.json
    rogue noisy alice ctl ctl 6830 16 noise
    rogue mute alice n2 ctl 6830 2500 mute
    wait_for log_has mute '^dropped'
    (($(on ctl ls "/proc/$broker/fd" | wc -l) < 2200))

    lab kill agent n1
    lab start agent n1
    restart_slurmctld
    wait_for all_are_connected
    a_gpu_job_runs -w n1
    as bob hotgres info
    stop_rogues
    prints "$broker" lab pid broker
    run ! log_has broker 'out of memory'
    (($(wc -l <"$HOTGRES_LAB/log/broker.log") < lines + 150 + SECONDS - start))
}
