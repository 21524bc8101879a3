#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# Virtual circuits, with real frames through the kernel's bridges:
#
#     n1, n2 - sw1 - spine1 - sw2 - n3, n4        each cable 100 Mbit/s
#
# What the hosts' kernels say counts, rather than the broker.

load helpers

ELEMENTS=(n1 n2 n3 n4 sw1 sw2 spine1)

setup_file() {
    lab_up --switches 2 --slurm-conf SchedulerParameters=bf_interval=1,sched_interval=1
    wait_for cables_are_up
}

teardown() {
    lab_teardown
    as root scancel --partition=main
}

circuits() {
    local list
    list=$(as alice hotgres circuits --json "${@:2}") && jq -cr "$1" <<<"$list"
}

cables_are_up() {
    prints '[null]' circuits '[.cables[].problem] | unique' --cables
}

# start USER OPTION...: sets JOB, whose batch step has passed its gate by then.
start() {
    JOB=$(submit "$1" --gres=gpu:1 "${@:2}" --wrap 'echo started; sleep 600')
    wait_for prints started job_output "$1" "$JOB"
}

# within USER JOB SRUN-ARGUMENT...
within() {
    as "$1" srun --jobid="$2" --overlap --quiet --gres=gpu:1 "${@:3}"
}

# It succeeds only if the sum has gone round the ring both ways.
ring_works() {
    within "$1" "$2" -N4 lab-collective allreduce 4000
}

# end_of JOB NODE PEER FIELD: the port or address at NODE of the circuit to PEER.
end_of() {
    circuits ".circuits[] | if .path[0] == \"$2\" and .path[-1] == \"$3\"
        then .$4[0] elif .path[0] == \"$3\" and .path[-1] == \"$2\"
        then .$4[1] else empty end" "$1"
}

# send USER NODE ADDRESS: one datagram.
send() {
    as "$1" --on "$2" bash -c "echo >/dev/udp/$3/9"
}

# Prints all that a circuit could leave behind on a host.
traces() {
    local all
    all=$(on "$1" sh -ec 'nft list tables; tc qdisc; ip -o link; ip route
        ip neighbor; bridge fdb') || return
    grep -E 'hotgres|htb|hgc|198\.18\.|02:68:67:63' <<<"$all" || true
}

nothing_remains() {
    local host
    prints '[0]' circuits '[.cables[] | .reserved, .circuits] | unique' --cables || return
    for host in "${ELEMENTS[@]}"; do
        prints '' traces "$host" || return
    done
}

finish() {
    as root scancel --partition=main
    wait_for queue_is_empty
    wait_for nothing_remains
}

# drops HOST FAMILY: how many frames its filter has counted and dropped.
drops() {
    on "$1" nft --json list table "$2" hotgres |
        jq '[.. | .counter?.packets // empty] | add'
}

# Datagrams that came to a port where nothing listens, as those of send do.
arrivals() {
    # shellcheck disable=SC2016 # for awk
    on "$1" awk '$1 == "Udp:" { count = $3 } END { print count }' /proc/net/snmp
}

refused() {
    run ! as alice sbatch "${@:2}" --wrap true
    assert_contains "$output" "$1"
}

@test "what cannot be is refused at submit, with the cause" {
    local four=(-N4 --gres=gpu:1) home=$HOTGRES_LAB/home/alice
    printf '0 1\n1 x\n' >"$home/bad"
    refused 'is for 8 devices, and the job has 4' "${four[@]}" --fabric-topology=torus:4x2
    refused "line 2: '1 x' is no link" "${four[@]}" --fabric-topology=@bad
    refused 'No such file' "${four[@]}" --fabric-topology=@absent
    refused 'no node has a cable that carries 1 Gbit/s' "${four[@]}" \
        --fabric-topology=ring --fabric-bandwidth=1G
    refused 'cables for 2 x 60 Mbit/s' "${four[@]}" \
        --fabric-topology=ring --fabric-bandwidth=60M
    refused 'from 2 to 1024 devices, not 0' -N2 --fabric-topology=ring
    refused 'needs --fabric-topology' "${four[@]}" --fabric-bandwidth=1M
    queue_is_empty
}

@test "a ring joins neighbours only, at its rate, and leaves nothing" {
    local host own far foreign before
    start alice -N4 --fabric-topology=ring --fabric-bandwidth=20M
    local ring=$JOB
    start bob -w n1,n3 --fabric-topology=ring
    ring_works alice "$ring"
    fits circuits circuits
    fits circuits circuits --cables
    assert_contains "$(as alice hotgres circuits "$ring")" n2,sw1,spine1,sw2,n3
    for host in n1:eth1 sw1:spine1 spine1:sw2 sw2:n3-1; do
        run -0 on "${host%:*}" tc class show dev "${host#*:}"
        assert_equal "$(grep -c 'rate 20Mbit ceil 20Mbit' <<<"$output")" 2
        assert_equal "$(grep -c 'rate 800bit ceil 100Mbit' <<<"$output")" 1
    done

    own=$(end_of "$ring" n2 n1 addresses) far=$(end_of "$ring" n3 n2 addresses)
    foreign=$(end_of "$JOB" n3 n1 addresses)
    run ! send alice n1 "$far"
    assert_contains "$output" unreachable
    run ! send bob n1 "$own"
    assert_contains "$output" 'not permitted'
    run ! send alice n1 "$foreign"
    assert_contains "$output" 'not permitted'
    run ! send bob n2 "$own"
    assert_contains "$output" 'not permitted'
    before=$(arrivals n3)
    send bob n1 "$foreign"
    wait_for prints $((before + 1)) arrivals n3

    # A route over another network leads nowhere.
    on n1 ip route add "$far" via 10.77.1.3
    send alice n1 "$far"
    wait_for prints 1 drops n3 inet
    on n1 ip route delete "$far"
    assert_equal "$(arrivals n3)" $((before + 1))
    finish
}

@test "a switch drops frames that a node sends off its circuits" {
    local port mac far own
    start alice -N4 --fabric-topology=ring
    mac_of() {
        on "$1" cat "/sys/class/net/$(end_of "$JOB" "$1" "$2" ports)/address"
    }
    far=$(mac_of n3 n2)
    # With an address of its own, and then with that of n3's neighbour.
    for mac in 02:00:00:00:00:01 "$(mac_of n2 n3)"; do
        own=$(drops sw1 bridge)
        on n1 ip -batch - <<END
link add link eth1 name stray address $mac type macvlan
link set stray addrgenmode none
link set stray up
address add 192.0.2.0/31 dev stray
neighbor add 192.0.2.1 lladdr $far dev stray
END
        send root n1 192.0.2.1
        wait_for prints $((own + 1)) drops sw1 bridge
        on n1 ip link delete stray
    done
    port=$(end_of "$JOB" n3 n2 ports)
    prints 0 on n3 cat "/sys/class/net/$port/statistics/rx_packets"
    ring_works alice "$JOB"
    finish
}

@test "a file gives the links, on one node too" {
    printf '\xef\xbb\xbf# a line\r\n0 1\r\n\r\n1,2\r\n 2 - 3\r\n' \
        >"$HOTGRES_LAB/home/alice/line"
    # shellcheck disable=SC2016 # for the shell in the job
    run -0 as alice srun -Q -w n1,n3 --gres=gpu:2 --fabric-topology=@line bash -ec '
        jq -r ".node as \$n | .circuits[] |
            \"\(\$n):\(.index)-\(.peer_node):\(.peer_index)\"" "$HOTGRES_MAP"
        for peer in $(jq -r ".circuits[].peer_address" "$HOTGRES_MAP"); do
            (: <"/dev/tcp/$peer/9") 2>&1 | grep -q "Connection refused"
        done'
    assert_equal "$(sort <<<"$output" | xargs)" \
        'n1:0-n1:1 n1:1-n1:0 n1:1-n3:2 n3:2-n1:1 n3:2-n3:3 n3:3-n3:2'
    finish
}

waits_for() {
    assert_contains "$(as alice hotgres why "$1")" "$2"
}

@test "a job waits until every cable has room" {
    local second
    start alice -w n1,n3 --fabric-topology=ring --fabric-bandwidth=70M
    second=$(submit bob -w n2,n4 --gres=gpu:1 --fabric-topology=ring \
        --fabric-bandwidth=40M --wrap true)
    wait_for waits_for "$second" 'no path from n2 to n4 is up and has room for 40 Mbit/s'
    assert_equal "$(job_state "$second")" PENDING
    as alice scancel "$JOB"
    wait_job "$second" COMPLETED
    finish
}

controller_is_connected() {
    as alice hotgres info --json | jq -e .controller
}

@test "circuits outlive each daemon's crash, and go when their job has" {
    local before
    start alice -N4 --fabric-topology=ring --fabric-bandwidth=20M
    before=$(circuits .)
    lab kill broker
    lab kill agent n2
    lab kill agent spine1
    lab start agent n2
    ring_works alice "$JOB"

    # As after a reboot.
    on spine1 sh -ec 'nft flush ruleset; tc qdisc delete dev sw1 root
        bridge fdb flush dev br0 static'
    lab start agent spine1
    lab start broker
    wait_for prints "$before" circuits .
    assert_equal "$(on spine1 bridge fdb | grep -c '^02:68:67:63.* static')" 4
    assert_equal "$(on spine1 tc class show dev sw1 | grep -c 'ceil 20Mbit')" 2
    ring_works alice "$JOB"

    restart_slurmctld # so that it has saved the job
    lab kill slurmctld
    lab start slurmctld
    lab kill slurmd n1
    lab start slurmd n1
    wait_for controller_is_connected
    prints "$before" circuits .

    lab kill broker
    lab kill agent sw1
    lab kill agent n3
    as alice scancel "$JOB"
    wait_for queue_is_empty
    lab start broker
    wait_for prints '' traces sw2
    [[ $(traces sw1) && $(traces n3) ]]
    lab start agent sw1
    lab start agent n3
    finish
}
