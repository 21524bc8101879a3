# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Real traffic against schema/protocol, for files that "load helpers".

SCHEMAS=$CHECKOUT/schema/protocol

# tap HOST DAEMON [NODE]: records what the daemon sends and receives.
tap() {
    local pid
    pid=$(lab pid "${@:2}")
    on "$1" setsid --fork strace -qq -o "/home/$2.trace" -s 1000000 \
        -e trace=sendto,recvfrom -p "$pid" </dev/null >/dev/null 2>&1
    wait_for on "$1" grep -q '^TracerPid:.[1-9]' "/proc/$pid/status"
}

# untap HOST
untap() {
    # shellcheck disable=SC2016 # for the inner shell
    on "$1" sh -c 'kill $(pgrep -x strace)'
}

tapped_lines() {
    sed -En 's/^(sendto|recvfrom)\([0-9]+, ("\{\\"(hotgres|credential).*"), [0-9]+, .*/\2/p' \
        "$HOTGRES_LAB"/home/*.trace | jq -j .
}

# Prints the payloads of the connections that were seen from their start, each
# with the name of its link. munged opens a credential again, with a complaint.
payloads() {
    # shellcheck disable=SC2016 # for the inner shell
    jq -r '.credential // empty' "$1" | sort -u | on ctl bash -c \
        'while read -r c; do unmunge -m /dev/null <<<"$c"; echo; done; true' |
        jq -cs 'group_by(.channel)[] |
            (.[] | select(.from == "client" and .seq == 0).messages[0]) as $m |
            .[] | select(all(.messages[]; .op != "x")) |
            {link: (if $m.role == "switch" then "agent" else $m.role end //
                    if $m.op == "step" then "step" else "client" end),
             payload: .}'
}

# conforms SCHEMA: whether each line of JSON on standard input does.
conforms() {
    local dir=$BATS_TEST_TMPDIR/instances
    rm -rf "$dir" && mkdir "$dir" && split -l 1 -a 4 - "$dir/"
    find "$dir" -type f -printf '--instance=%p\n' |
        xargs /usr/bin/jsonschema --base-uri "file://$SCHEMAS/" "$SCHEMAS/$1.json"
}
