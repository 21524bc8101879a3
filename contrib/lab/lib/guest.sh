# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The ways into hosts that are guests. $STATE/hosts/NAME/hypervisor names the
# host whose libvirtd runs one. Each guest is a lab of one host, so a command
# for it is handed to the hotgres-lab inside, through ssh from the fabric's host.

host_is_guest() {
    [[ -e $STATE/hosts/$1/hypervisor ]]
}

# guest_exec HOST ARG...: becomes that guest's hotgres-lab.
guest_exec() {
    local words=("${@:2}")
    # ssh would turn a death by signal into its own status of failure.
    host_exec fabric root ssh "$1" "HOTGRES_LAB=/run/lab/instance \
        /mnt/checkout/contrib/lab/hotgres-lab ${words[*]@Q}; exit"
}

# guest_virsh GUEST ARG...: on that guest's hypervisor.
guest_virsh() {
    on "$(<"$STATE/hosts/$1/hypervisor")" virsh --quiet "${@:2}" </dev/null
}

guest_is_running() {
    [[ $(guest_virsh "$1" domstate "$1") == running ]]
}

# The first connection stays, and carries all later ones.
guest_answers() {
    if grep -s 'Kernel panic' "$LAB/log/console-$1.log" >&2; then
        die "$1 did not boot; its log is $LAB/log/console-$1.log"
    fi
    on fabric ssh "$1" true </dev/null &>/dev/null || { sleep 0.3 && false; }
}

# Slurm refuses a job's credential on a node that is two minutes ahead.
guest_check_clock() {
    local before=$EPOCHSECONDS said slack=20
    said=$(on fabric ssh "$1" date +%s </dev/null)
    ((said >= before - slack && said <= EPOCHSECONDS + slack)) ||
        die "the clock of $1 is off by $((said - EPOCHSECONDS)) s"
}

guest_start() {
    guest_is_running "$1" || guest_virsh "$1" start "$1"
    await "$1 to boot" guest_answers "$1"
    guest_check_clock "$1"
}

# guest_command VERB HOST: a guest that is started again gets its daemons.
guest_command() {
    local name
    host_is_guest "$2" || die "$2 is not a guest"
    case $1 in
    pause) guest_virsh "$2" suspend "$2" ;;
    resume)
        guest_virsh "$2" resume "$2"
        # Its clock has stood still.
        on fabric ssh "$2" date -s "@$EPOCHREALTIME" </dev/null >/dev/null
        ;;
    kill)
        on fabric ssh -O exit "$2" 2>/dev/null || true
        ! guest_is_running "$2" || guest_virsh "$2" destroy "$2"
        ;;
    start)
        guest_start "$2"
        for name in munged agent slurmd; do
            ! grep -qx "$name $2" "$STATE/daemons" || daemon_start "$name" "$2"
        done
        ;;
    *) usage_error "$1: not for a guest" ;;
    esac
}

# Then $STATE/pool has a line "NAME MARK" for each device, where MARK is what a
# guest's XML says of it.
guest_fabric_is_libvirt() {
    [[ -e $STATE/pool ]]
}

# Prints libvirt's view in the simulator's form, with counts from its audit log.
# A violation is a device that is in two guests now.
guest_view() {
    local dir node
    for dir in "$STATE"/hosts/n*; do
        node=${dir##*/}
        guest_virsh "$node" dumpxml "$node" | jq -Rs "{$node: .}" || exit
    done | jq -s --rawfile pool "$STATE/pool" \
        --rawfile log "$LAB/log/libvirtd-fabric.log" '
        def count($what): [$log | scan("success=yes .* reason=\($what) ")] | length;
        add as $guests | [$pool | capture("(?<name>\\S+) (?<mark>.+)"; "g") |
            .mark as $mark | {name, hosts: ($guests |
                with_entries(select(.value | contains($mark))) | keys)}] |
        {devices: map({name, host: .hosts[0]}), attaches: count("attach"),
            detaches: count("detach"),
            violations: map(select(.hosts | length > 1)) | length}'
}
