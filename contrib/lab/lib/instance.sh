# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The life of a lab. "up" returns with a cluster that takes jobs, or with nothing
# but its logs. "down" removes only a directory that "up" has marked as its own.

MARK=$LAB/.hotgres-lab
PARTS=(state etc home log)

# boot HOST [COMMAND...]: the command leads to the namespaces to start from.
boot() {
    local host=$1 log=$LAB/log/boot-$1.log word=''
    read -r word < <(
        close_descriptors
        cgroup_join "$host"
        exec setsid "${@:2}" unshare --mount --net --uts --ipc --cgroup --pid \
            --fork "$LAB_SOURCE/lib/boot" "$STATE" "$host" </dev/null 2>"$log"
    ) || true
    [[ $word == booted ]] || die "$host did not boot: $(<"$log")"
    rm "$log"
    [[ $host == switch ]] || cgroup_finish_boot "$host"
}

boot_hosts() {
    local host jobs=() nodes=("${NODE_NAMES[@]}")
    ((!VM)) || nodes=()
    ((!STANDBY)) || nodes+=(ctl2 db)
    nodes+=("${SWITCH_NAMES[@]}")
    boot switch
    host_find switch
    local switch=(nsenter "--mount=/proc/$HOST_PID/ns/mnt")
    "${switch[@]}" "$LAB_SOURCE/lib/make-root" "$STATE" "$CHECKOUT" "$SYSTEM" \
        "${LAYERS[@]}"
    for host in ctl "${nodes[@]}"; do
        boot "$host" "${switch[@]}" &
        jobs+=($!)
    done
    wait_all "${jobs[@]}"
    boot fabric "${switch[@]}"
    printf 'link set %s master bridge up\n' ctl fabric "${nodes[@]}" |
        nsenter "--net=/proc/$HOST_PID/ns/net" ip -batch -
    switches_wire
}

# Prints "DAEMON HOST" for each daemon that "kill" and "start" know.
list_daemons() {
    local node
    printf '%s\n' 'simulator fabric' {munged,slurmctld}' ctl'
    ((STOCK)) || echo broker ctl
    ((!STANDBY)) || printf '%s\n' {munged,broker}' ctl2' 'postgres db'
    ((!VM)) || echo libvirtd fabric
    ((!NESTED)) || echo libvirtd hv
    ((!ACCOUNTING)) || printf '%s ctl\n' mariadb slurmdbd
    for node in "${SWITCH_NAMES[@]}"; do
        printf "%s $node\n" munged agent
    done
    for node in "${NODE_NAMES[@]}"; do
        echo "munged $node"
        [[ $node == "$DESKTOP" ]] || echo "slurmd $node"
        ! contains "$node" "$DESKTOP" "$WORKSTATION" || printf "%s $node\n" dbus logind
        [[ ! ${POOL_TYPES[$node]:-} ]] || echo "agent $node"
    done
}

start_controller() {
    daemon_start munged ctl
    ((!ACCOUNTING)) || accounting_start
    ((!STANDBY)) || standby_start_database
    ((!BARE)) || return 0
    ((STOCK)) || daemon_start broker ctl
    ((!STANDBY)) || standby_start
    daemon_start slurmctld ctl
}

prepare_node() {
    ((!NESTED || !BARE)) || return 0
    daemon_start munged "$1"
    lenders_prepare_node "$1"
    ((BARE)) || [[ ! ${POOL_TYPES[$1]:-} ]] || daemon_start agent "$1"
}

start_slurmd() {
    [[ $1 == "$DESKTOP" ]] || daemon_start slurmd "$1"
}

# on_each_node COMMAND...: runs it for all nodes at once, with the node's name.
on_each_node() {
    local node jobs=()
    for node in "${NODE_NAMES[@]}"; do
        "$@" "$node" &
        jobs+=($!)
    done
    wait_all "${jobs[@]}"
}

nodes_have_registered() {
    local states
    states=$(on ctl sinfo --noheader --Node --format='%T %N %E') || return
    if grep -E '^(drain|inval)' <<<"$states" >&2; then
        die "Slurm has refused these nodes"
    fi
    ! grep -qv '^idle ' <<<"$states"
}

# Each agent and slurmctld has reached the broker, which has tried each fabric.
pool_has_formed() {
    on ctl hotgres info --json 2>/dev/null |
        jq -en --argjson agents "$(grep -c '^agent n' "$STATE/daemons")" 'input |
            .controller and .agents.connected >= $agents and
            all(.fabrics[]; .reason != "it has not answered yet")' &>/dev/null
}

# Lowers the caller's "left", the number of devices that are yet to be identified.
has_identified_more() {
    local now
    now=$(on ctl hotgres info --json 2>/dev/null |
        jq -en '[input.fabrics[].unidentified] | add // 0' 2>/dev/null) &&
        ((now < left)) && left=$now
}

# A slow fabric takes long over its new devices, so each has its own deadline.
await_pool() {
    local left=$((1 << 31))
    await "the broker to hear from all" pool_has_formed
    while ((left > 0)); do
        await "the broker to identify the GPUs" has_identified_more
    done
}

start_daemons() {
    local controller
    list_daemons >"$STATE/daemons"
    daemon_start simulator fabric
    # The hypervisor's PCI device number 0 is taken, so that port comes last.
    ((!NESTED)) || simulator ports hv "$(seq -s , $((HOST_LIMIT - 1)))"
    ((STOCK)) || config_write_hotgres
    start_controller &
    controller=$!
    on_each_node prepare_node
    switches_start
    wait "$controller"
    ((!BARE)) || return 0
    on_each_node start_slurmd
    await "the nodes to register" nodes_have_registered
    ((STOCK)) || await_pool
    simulator recount
}

instance_create() {
    local host hosts=(switch ctl fabric "${NODE_NAMES[@]}" "${SWITCH_NAMES[@]}")
    ((!STANDBY)) || hosts+=(ctl2 db)
    mkdir -p "$LAB"/{etc/{slurm,hotgres},home,log} "$STATE/files"
    for host in "${hosts[@]}"; do
        mkdir -p "$STATE/hosts/$host/var"
    done
    printf '%s\n' OCL_ICD_VENDORS=pocl.icd \
        OPENCL_LAYERS=/usr/lib/libopencl-lab.so "${ENVIRONMENT[@]}" \
        >"$STATE/environment"
    cache_prepare
    ((!VM)) || vm_plan
    build_update "$STATE/files"
    SYSTEM=${ROOT:-$SYSTEM}
    config_write_slurm
    config_write_simulator
    cgroup_create "${hosts[@]}"
    boot_hosts
    ((!VM)) || vm_boot
    start_daemons
    # By now one that runs at the wrong rate has had time to show it.
    ((!VM)) || on_each_node guest_check_clock
}

# instance_remove PART...
instance_remove() {
    local part
    cgroup_destroy
    for part; do
        rm -rf --one-file-system "${LAB:?}/$part"
    done
}

instance_abandon() {
    local job
    for job in $(jobs -pr); do
        kill "$job" 2>/dev/null || true
    done
    instance_remove state home
    say "the lab did not come up; its logs and configuration are in $LAB"
}

instance_lock() {
    exec 8<"$LAB"
    flock 8
}

instance_up() {
    local part
    options_parse "$@"
    mkdir -p "$LAB"
    instance_lock
    ! host_is_up switch || die "a lab is already up in $LAB"
    for part in "${PARTS[@]}"; do
        [[ -e $MARK || ! -e $LAB/$part ]] ||
            die "$LAB/$part is not a lab's: choose another HOTGRES_LAB"
    done
    if grep -q '^195 ' /proc/devices; then
        say "warning: the nodes' /dev/nvidiaN reach this machine's own GPUs"
    fi
    : >"$MARK"
    instance_remove "${PARTS[@]}"
    trap instance_abandon EXIT
    instance_create
    trap - EXIT
}

instance_down() {
    (($# == 0)) || usage_error "down: unexpected $1"
    [[ -e $MARK ]] || return 0
    instance_lock
    instance_remove "${PARTS[@]}"
    rm -f "$MARK"
    rmdir "$LAB" 2>/dev/null || true
}

instance_build() {
    options_parse "$@"
    cache_prepare
    build_update
    echo "$BUILD"
}
