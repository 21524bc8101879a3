# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Partitions and failover, for files that "load helpers".

# isolate HOST [PEER...]: drops its packets to and from those hosts, or all.
isolate() {
    local peer rules='' out=''
    for peer in "${@:2}"; do
        rules+="ip saddr $peer drop;" out+="ip daddr $peer drop;"
    done
    on "$1" nft -f - <<END
table ip partition {
    chain in { type filter hook input priority 0; ${rules:-iif eth0 drop;} }
    chain out { type filter hook output priority 0; ${out:-oif eth0 drop;} }
}
END
}

rejoin() {
    on "$1" nft delete table ip partition
}

# Prints the host whose broker listens, and fails unless there is exactly one.
acting() {
    local host found=()
    for host in ctl ctl2; do
        [[ ! $(on "$host" ss -Hltn sport 6830) ]] || found+=("$host")
    done
    echo "${found[*]}"
    ((${#found[@]} == 1))
}

all_are_connected() {
    as alice hotgres info --json | jq -e '.controller and
        .agents.connected == .agents.configured and all(.fabrics[]; .up)'
}

all_agree() {
    prints '[]' jq -c .differences <<<"$(as root hotgres reconcile --dry-run --json)"
}

milliseconds() {
    echo $((${EPOCHREALTIME/[.,]/} / 1000))
}
