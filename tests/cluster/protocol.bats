#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# Real traffic against schema/protocol, and what the broker refuses to hear.

load helpers
load traffic

setup_file() {
    lab_up --switches 1 --nodes 2 --pool a100:2 --hotgres-conf broker.attach_timeout=9 \
        --hotgres-conf broker.detach_timeout=4 \
        --slurm-conf SchedulerParameters=bf_interval=1,sched_interval=1
}

speak() {
    as "$1" /mnt/checkout/tests/cluster/speak "${@:2}"
}

all_are_connected() {
    as alice hotgres info --json |
        jq -e '.controller and .agents.connected == 2'
}

restart() {
    lab kill "$@"
    lab start "$@"
    wait_for all_are_connected
}

demand_is_known() {
    as alice hotgres info --json | jq -e '.waiting != []'
}

states_are() {
    prints "$1" devices '[.devices[].state] | join(" ")'
}

# The real agent clears a device unasked, so one that does not is played here.
provoke_clear() {
    lab kill agent n2
    as carol hotgres reconcile --dry-run
    lab fault move gpu1 n2
    wait_for prints n2 devices '.devices[1].host'
    speak root sealed "$(fabric '.devices[1] |
        [{op: "hello", role: "agent", node: "n2", boot: "b"},
         {op: "device", address, pci_id: "10de:20b0", port: null, uuid,
          state: "ready", clean: false, arrived: true},
         {op: "stale", reason: "mapped"}, {op: "stale", reason: null},
         {op: "synced"}] | map(tojson) | join(",")')"
    restart agent n2
}

provoke_every_message() {
    local job busy next
    lab kill agent n1
    wait_for as carol hotgres fence n1
    restart agent n1
    tap n1 agent n1
    job=$(submit alice -w n2 --gres=gpu:1 --time=5 --wrap 'touch began; sleep 300')
    wait_for test -e "$HOTGRES_LAB/home/alice/began"
    states_are 'busy free'
    restart agent n2
    restart_slurmctld
    wait_for all_are_connected

    lab fault unseen host=n1
    as alice srun -w n1 --gres=gpu:1 true || true
    wait_for states_are 'busy free'
    lab fault clear
    as carol hotgres drain gpu1 --reason=fan
    as carol hotgres resume gpu1
    speak carol sealed "$(devices '.devices[0] | {op: "bench", device: .name,
        uuid, by: "a test", afresh: true, figures: {gflops: 1, mem_gbs: 1,
        h2d_gbs: 1, d2h_gbs: 1, h2d_us: 1, d2h_us: 1}}')"
    for command in 'pin --dry-run gpu1 n1' 'unpin gpu1' ping history usage; do
        read -ra words <<<"$command"
        as carol hotgres "${words[@]}"
    done

    as carol hotgres set gpu1 rack=a
    as alice hotgres match "rack == 'a'" --rank=link_width
    next=$(submit alice --gres=gpu:1 --gpu-require="name == 'gpu0'" --wrap true)
    wait_for eval "as alice hotgres why $next | grep 'waits for gpu0'"
    as alice scancel "$next"
    as alice srun -w n1 --gres=gpu:1 --gpu-require="rack == 'a'" true
    wait_for states_are 'busy warm'
    as carol hotgres drain gpu1 --unplug --reason=fan
    as carol hotgres resume gpu1

    busy=$(submit bob -w n1 -c 8 --time=5 --wrap 'sleep 300')
    wait_job "$busy" RUNNING
    next=$(submit alice -w n1 --gres=gpu:1 --time=1 --wrap true)
    wait_for states_are 'busy warm'
    wait_for demand_is_known
    as root scancel "$job" "$busy"
    wait_job "$next" COMPLETED

    as alice hotgres show gpu9 || true
    restart agent sw1
    as alice srun -w n1 --gres=gpu:2 --fabric-topology=ring hotgres circuits
    as alice hotgres circuits --cables
    wait_for states_are 'warm warm'
    provoke_clear
    lab fault stuck-removal
    as carol hotgres move gpu0 n2 || true
    wait_for prints n1 as root sinfo --noheader --list-reasons --format=%N
    lab fault clear
    speak root sealed '{"op": "hello", "role": "controller"}, {"op": "x"}'
    speak root sealed \
        '{"op": "hello", "role": "agent", "node": "n2", "boot": "b"}, {"op": "x"}'
}

@test "unauthenticated and replayed frames are refused, and change nothing" {
    local drain='{"op": "drain", "device": "gpu0", "reason": "x"}' how
    for how in bare forged elsewhere reflected; do
        assert_equal "$(speak carol "$how" "$drain")" closed
    done
    assert_equal "$(devices '.devices[0].state')" free
    wait_for log_has broker 'unauthenticated peer has left: replayed frame'
    for how in twice resealed; do
        run -0 speak alice "$how" '{"op": "info"}'
        assert_contains "${lines[0]}" '"op":"info"'
        assert_equal "${lines[1]}" closed
    done
}

@test "a user can be neither agent, controller nor admin" {
    assert_contains "$(speak carol sealed \
        '{"op": "hello", "role": "agent", "node": "n1", "boot": "b"}')" \
        'only root may act as an agent'
    assert_contains "$(speak carol sealed '{"op": "hello", "role": "switch", "node": "sw1"}')" \
        'only root may act as an agent'
    assert_contains "$(speak carol sealed '{"op": "hello", "role": "controller"}')" \
        'only root and slurm may act as the controller'
    assert_contains "$(speak alice sealed '{"op": "resume", "device": "gpu0"}')" \
        'permission denied'
    assert_contains "$(speak root sealed '{"op": "end", "run": "1"}')" \
        'a client may not send end'
    run ! log_has broker 'replaced by a newer connection'
}

@test "a peer that never authenticates is dropped" {
    assert_equal "$(COMMAND_TIMEOUT=30 speak alice nothing '{}')" closed
}

@test "every kind of message on every link matches its schema" {
    local raw=$BATS_TEST_TMPDIR/raw all=$BATS_TEST_TMPDIR/payloads link
    tap ctl broker
    provoke_every_message
    # The broker cannot answer before strace has written all that came earlier.
    as root hotgres info
    tapped_lines >"$raw"
    conforms line <"$raw"
    payloads "$raw" >"$all"
    for link in controller agent client step; do
        jq -c "select(.link == \"$link\").payload" "$all" >"$all.$link"
        conforms "$link" <"$all.$link"
        assert_equal "$link: $(jq -rs '[.[].messages[].op] | unique | join(" ")' \
            "$all.$link")" "$link: $(jq -r '[.["$defs"][] |
            .properties.op.const // "error"] | unique | join(" ")' \
            "$SCHEMAS/$link.json")"
    done

    jq -c 'select(.messages[0].op == "go") | del(.messages[0].devices)' \
        "$all.step" >"$all.spoiled"
    run ! conforms step <"$all.spoiled"
}
