# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# For the tests of peers with bad manners, which tests/cluster/rogue.c plays.

# guards_up [OPTION...]
guards_up() {
    local build
    lab_up --nodes 2 --pool a100:2 "$@"
    build=$(lab build)
    flock "$build/rogue.lock" make -s -C "$build" tests/cluster/rogue
    install -m 755 "$build/tests/cluster/rogue" "$HOTGRES_LAB/home"
}

# script NAME FILTER: makes the messages for a rogue, by jq.
script() {
    jq -cn "$2" | install -m 644 /dev/stdin "$HOTGRES_LAB/home/$1.json"
}

# rogue NAME USER HOST ARGUMENT...: starts one, whose log has that name.
rogue() {
    local log=$HOTGRES_LAB/log/$1.log
    as "$2" --on "$3" setsid --fork nice -n 10 /home/rogue "${@:4}" \
        </dev/null >"$log" 2>&1
    wait_for log_has "$1" '^[0-9]+$'
    echo "$3 $(head -n 1 "$log")" >>"$BATS_TEST_TMPDIR/rogues"
}

# Its sockets stay bound for a moment after its descriptors have gone.
is_gone() {
    on "$1" test ! -e "/proc/$2"
}

stop_rogues() {
    local list=$BATS_TEST_TMPDIR/rogues host pid
    [[ -e $list ]] || return 0
    while read -r host pid; do
        on "$host" kill "$pid" </dev/null || true
        wait_for is_gone "$host" "$pid" </dev/null
    done <"$list"
    rm "$list"
}

# memory PID FIELD: of a process on ctl, in KiB.
memory() {
    on ctl cat "/proc/$1/status" | awk -v field="$2:" '$1 == field { print $2 }'
}

# cap_memory USER PID MIB: past that much more, its allocations fail. ASan keeps
# freed memory, so a sanitized daemon gets no cap.
cap_memory() {
    [[ ! ${HOTGRES_OVERLAY:-} ]] || return 0
    as "$1" prlimit --pid "$2" --data=$((($(memory "$2" VmData) + $3 * 1024) * 1024))
}

all_are_connected() {
    as root hotgres info --json | jq -e '.controller and .agents.connected == 2'
}

a_gpu_job_runs() {
    assert_contains "$(COMMAND_TIMEOUT=60 as bob srun "$@" --gres=gpu:1 gpus-open)" GPU-
}

teardown() {
    stop_rogues
    lab_teardown
    lab start broker
}
