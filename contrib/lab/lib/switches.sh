# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The network for virtual circuits: hosts sw1... with the nodes in equal blocks,
# and if there are several, spine1... with a cable to each. A cable has its own
# rate and queue, out of the reach of the hosts at its ends.

switches_name() {
    ((SWITCHES)) || return 0
    ((!VM && !STOCK)) || usage_error "--switches is not for --vm or --stock"
    ((SWITCHES > 1)) || SPINES=0
    mapfile -t SWITCH_NAMES < <(seq -f sw%g "$SWITCHES" && seq -f spine%g "$SPINES")
}

# Prints "HOST/INTERFACE HOST/INTERFACE" for each cable. A switch's interface is
# named for what is at the other end.
switches_cables() {
    local i j
    ((SWITCHES)) || return 0
    for ((i = 1; i <= NODES; i++)); do
        for ((j = 1; j <= CABLES; j++)); do
            echo "n$i/eth$j sw$((1 + (i - 1) * SWITCHES / NODES))/n$i-$j"
        done
    done
    for ((i = 1; i <= SWITCHES; i++)); do
        for ((j = 1; j <= SPINES; j++)); do
            echo "sw$i/spine$j spine$j/sw$i"
        done
    done
}

switches_settings() {
    local name
    for name in "${SWITCH_NAMES[@]}"; do
        echo "switch $name.driver=bridge"
    done
    switches_cables | sed "s/ /=/; s/.*/links cables.& ${CABLE_MBIT}M/"
}

# network_of HOST COMMAND...: the machine's command, in that host's network.
network_of() {
    host_find "$1"
    nsenter "--net=/proc/$HOST_PID/ns/net" "${@:2}"
}

# cable_add HOST/INTERFACE HOST/INTERFACE MBIT: a bridge that learns nothing. Its
# burst is 20 ms of frames, so a late timer costs it no bandwidth.
cable_add() {
    local name=c$SRANDOM end side=a links queues=''
    links="link add $name type bridge ageing_time 0 mcast_snooping 0"
    links+=$'\n'"link set $name addrgenmode none"
    links+=$'\n'"link set $name up"
    for end in "$1" "$2"; do
        host_find "${end%/*}"
        links+="
link add $name$side type veth peer name ${end#*/} netns $HOST_PID
link set $name$side addrgenmode none
link set $name$side master $name up"
        queues+="qdisc add dev $name$side root tbf rate ${3}mbit latency 200ms"
        queues+=" burst $((3200 + $3 * 2500))"$'\n'
        side=b
    done
    network_of switch ip -batch - <<<"$links"
    network_of switch tc -batch - <<<"$queues"
    for end in "$1" "$2"; do
        printf "link set dev ${end#*/} %s\n" 'addrgenmode none' up |
            network_of "${end%/*}" ip -batch -
    done
}

cable_command() {
    local end='[a-z0-9]+/[a-z0-9-]{1,15}'
    [[ $* =~ ^$end\ $end\ [1-9][0-9]{0,4}$ && $# == 3 ]] ||
        usage_error "cable takes HOST/INTERFACE HOST/INTERFACE MBIT"
    cable_add "$@"
}

# With two spines there is a loop, which nothing but circuits may enter.
switch_make_bridge() {
    local end
    echo link add br0 type bridge mcast_snooping 0
    echo link set br0 addrgenmode none
    echo link set br0 up
    for end in $(switches_cables); do
        [[ $end == "$1"/* ]] || continue
        echo "link set dev ${end#*/} master br0"
        [[ $end != */spine* ]] || ((SPINES == 1)) ||
            echo "link set dev ${end#*/} type bridge_slave learning off" \
                flood off mcast_flood off bcast_flood off
    done
}

switches_wire() {
    local from to name
    while read -r from to; do
        cable_add "$from" "$to" "$CABLE_MBIT"
    done < <(switches_cables)
    for name in "${SWITCH_NAMES[@]}"; do
        switch_make_bridge "$name" | network_of "$name" ip -batch -
    done
}

switches_start() {
    local name jobs=()
    for name in "${SWITCH_NAMES[@]}"; do
        {
            daemon_start munged "$name"
            ((BARE)) || daemon_start agent "$name"
        } &
        jobs+=($!)
    done
    wait_all "${jobs[@]}"
}
