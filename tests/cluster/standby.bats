#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Two brokers on PostgreSQL, and the way there from SQLite. The tests build on
# one lab, in which one job runs from the first to the last.

load helpers
load jobs
load faults

# shellcheck disable=SC2034 # for the helpers
COMMAND_TIMEOUT=60

setup_file() {
    lab_up --standby --package socat --nodes 2 --pool a100:4 --hotgres-conf 'fabric ee.timeout=2' \
        --hotgres-conf broker.standby= --hotgres-conf broker.database_file=
    WITNESS=$(hold bob -w n1 --gres=gpu:1)
    export WITNESS
    wait_started "$WITNESS"
}

assert_witness_is_undisturbed() {
    wait_for all_are_connected
    wait_for prints "$(gpus_of "$WITNESS")" \
        devices ".devices[] | select(.jobs == [$WITNESS] and .state == \"busy\").uuid"
    prints "$(gpus_of "$WITNESS")" as bob srun --jobid="$WITNESS" --overlap gpus-open
    prints 0 job_field "$WITNESS" RestartCnt
    assert_no_violation
}

# Takes all the other GPUs, so they have to move.
assert_job_runs_on() {
    assert_equal "$(as alice srun -w "$1" --gres=gpu:3 gpus-open | wc -l)" 3
}

# Prints the host of the acting broker, once there is one.
wait_acting() {
    wait_for eval "acting >'$BATS_TEST_TMPDIR/acting'" && cat "$BATS_TEST_TMPDIR/acting"
}

other_than() {
    [[ $1 == ctl ]] && echo ctl2 || echo ctl
}

@test "a lost store is rebuilt under a running job" {
    lab kill broker
    on ctl sh -c 'rm /var/lib/hotgres/hotgres.db*'
    lab start broker
    assert_witness_is_undisturbed
    assert_job_runs_on n2
}

@test "an old backup brings back the drains, and no stale lease" {
    local stale
    stale=$(hold alice -w n2 --gres=gpu:3)
    wait_started "$stale"
    as carol hotgres drain gpu3 --reason="it's loud"
    run -0 as root hotgres backup /root/old.json
    finish "$stale"
    as carol hotgres resume gpu3
    assert_job_runs_on n1
    run -1 as root hotgres restore --force /root/old.json
    assert_contains "$output" 'in use by another broker'

    lab kill broker
    run -1 as root hotgres restore /root/old.json
    assert_contains "$output" 'not empty'
    run -1 as root hotgres restore --force /etc/passwd
    assert_contains "$output" 'is not a backup'
    as root sh -c 'jq ".format = 999" /root/old.json >/root/new.json'
    run -1 as root hotgres restore --force /root/new.json
    assert_contains "$output" 'from a newer release'
    on ctl rm -r /var/lib/hotgres
    as root hotgres restore /root/old.json
    prints 1 on ctl setpriv --reuid=hotgres sqlite3 /var/lib/hotgres/hotgres.db \
        'SELECT min(doubts) FROM device'
    lab start broker
    assert_witness_is_undisturbed
    run -0 as root hotgres history
    run ! grep 'not by hotgres' <<<"$output"
    prints "it's loud" devices '.devices[3].reason'
    run -1 as alice hotgres backup copy.json
}

@test "backup and restore carry the site to PostgreSQL" {
    local before
    wait_for prints '[]' devices \
        "[.devices[] | select(.jobs != [$WITNESS] and .jobs != [] or
            (.state | IN(\"attaching\", \"detaching\")))]"
    before=$(devices '[.devices[] | [.name, .uuid, .state, .host, .jobs]]')
    lab kill broker
    as root hotgres backup /root/site.json
    sed -i '/^\[broker\]/a standby = ctl2\ndatabase_file = /etc/hotgres/database' \
        "$HOTGRES_LAB/etc/hotgres/hotgres.conf"
    as root hotgres restore /root/site.json
    lab start broker
    wait_for prints ctl acting
    lab start broker ctl2
    for node in n1 n2; do
        lab kill agent $node
        lab start agent $node
    done
    restart_slurmctld
    wait_registered n1
    wait_for prints $'mixed\nidle' as root sinfo --noheader --Node --format=%T
    wait_for prints "$before" devices '[.devices[] | [.name, .uuid, .state, .host, .jobs]]'
    assert_witness_is_undisturbed
    as carol hotgres resume gpu3
    prints 4 jq .devices <<<"$(as root hotgres backup --json /root/site.json)"
}

@test "the standby takes over from a killed broker" {
    local old
    old=$(wait_acting)
    lab kill broker "$old"
    assert_job_runs_on n2
    lab start broker "$old"
    wait_for acting
    assert_witness_is_undisturbed
}

@test "a broker that wakes from a pause calls no fabric, and stands by" {
    local old pid trace=$HOTGRES_LAB/home/woken.trace
    old=$(wait_acting)
    pid=$(lab pid broker "$old")
    # Nothing can stop a request that is between its permit and its sending.
    lab fault stall call=read times=1
    wait_for log_has fabric 'fault stall strikes'
    lab pause broker "$old"
    lab fault clear
    assert_job_runs_on n1
    on "$old" setsid --fork strace -f -qq -o /home/woken.trace -e trace=sendto,execve \
        -p "$pid" </dev/null >/dev/null 2>&1
    wait_for on "$old" grep -q '^TracerPid:.[1-9]' "/proc/$pid/status"
    lab resume broker "$old"
    wait_for grep -q execve "$trace"
    run ! grep -E '"(GET|PUT|DELETE) ' <(sed /execve/q "$trace")
    wait_for acting
    assert_witness_is_undisturbed
}

@test "a broker that is cut off from the database gives way" {
    local old
    old=$(wait_acting)
    isolate "$old" db
    wait_for prints "$(other_than "$old")" acting
    assert_job_runs_on n2
    rejoin "$old"
    assert_witness_is_undisturbed
}

@test "a broker that steps down does not read hotgres.conf again" {
    local conf=$HOTGRES_LAB/etc/hotgres/hotgres.conf kept
    kept=$(wait_acting)
    lab kill broker "$(other_than "$kept")"
    echo 'a typo' >>"$conf"
    lab kill postgres
    wait_for prints '' eval 'acting || true'
    lab start postgres
    wait_for acting
    sed -i '$d' "$conf"
    lab start broker "$(other_than "$kept")"
    assert_witness_is_undisturbed
}

@test "an agent refuses a broker of an earlier term" {
    lab kill broker ctl
    lab kill broker ctl2
    on ctl lab-daemon deposed root socat TCP-LISTEN:6830,reuseaddr,fork \
        EXEC:/mnt/checkout/tests/cluster/deposed </dev/null >/dev/null 2>&1
    wait_for log_has agent-n1 'it has been deposed: its term is 1, not'
    on ctl kill "$(on ctl cut -d' ' -f1 /run/lab/deposed.pid)"
    lab start broker ctl2
    assert_witness_is_undisturbed
}

@test "the store's own tests pass on PostgreSQL" {
    local build home=$HOTGRES_LAB/home
    build=$(lab build)
    flock "$build" make -s -C "$build" tests/unit/broker_store.test
    cp "$build/tests/unit/broker_store.test" "$home"
    on db /run/postgres-bin/createdb -h localhost -U hotgres scratch
    # As an editor on Windows saves it.
    printf '\xef\xbb\xbfhost=db user=hotgres\r\ndbname=scratch sslmode=disable\r\n' >"$home/scratch"
    run -0 as root env STORE_DATABASE_FILE=/home/scratch CK_VERBOSITY=verbose /home/broker_store.test
    assert_contains "$output" a_newer_database_is_refused_untouched
}
