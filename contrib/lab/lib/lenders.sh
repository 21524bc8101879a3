# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Nodes that lend alice's GPUs. Each has a system bus of its own, with
# python3-dbusmock's logind on it. The desktop owns gpu0 and is no Slurm node.
# The workstation is one, and has the GPU ws0 in a slot of its own.

lenders_check_options() {
    local node type=${FABRIC_GPUS[ee]%% *}
    for node in $DESKTOP $WORKSTATION; do
        contains "$node" "${NODE_NAMES[@]}" || usage_error "no such node: $node"
        ((!STOCK)) || usage_error "--stock lends nothing"
        PACKAGES+=(dbus-daemon dbus-bin python3-dbusmock)
    done
    if [[ $DESKTOP ]]; then
        [[ $DESKTOP != "$WORKSTATION" && " ${FABRIC_NODES[ee]}" == *" $DESKTOP "* ]] ||
            usage_error "--desktop takes a node of the first fabric, and not the workstation"
        [[ $FABRIC_API == libvirt || $FABRIC_API$VM$AUTH == expether00 ]] ||
            usage_error "--desktop takes libvirt, or expether without --vm and --auth"
    fi
    [[ $WORKSTATION ]] || return 0
    if ((VM)) || [[ ${LOCAL_GPUS[$WORKSTATION]:-} ]]; then
        usage_error "--workstation takes neither --vm nor a node with --local"
    fi
    POOL_TYPES["$WORKSTATION"]=$(distinct "${POOL_TYPES[$WORKSTATION]:-} $type")
}

# Prints the GPUs in a node's own slots, of which Slurm knows only the local ones.
lenders_own_gpus() {
    echo "${LOCAL_GPUS[$1]:-}"
    [[ $1 != "$WORKSTATION" ]] || echo "${FABRIC_GPUS[ee]%% *}"
}

first_gpu_id() {
    on fabric curl -q --silent --fail --noproxy '*' \
        http://localhost:30500/eem/devices/detail |
        jq -r '[.devices[] | select(.pcie_vendor_id == "0x10de").id] | min'
}

lenders_settings() {
    local node address
    for node in $DESKTOP $WORKSTATION; do
        printf "lender $node.%s\n" owner=alice settle=1 grace=4
    done
    if [[ $DESKTOP ]]; then
        echo "device gpu0.home=$DESKTOP"
        ((VM)) || printf 'device gpu0.%s\n' fabric=ee "id=$(first_gpu_id)"
    fi
    [[ $WORKSTATION ]] || return 0
    address=$(simulator view --verbose | jq -r --arg node "$WORKSTATION" \
        'first(.others[] | select(.host == $node and .fabric == null)).address')
    printf '%s\n' 'fabric ws.driver=fixed' "hosts ws.$WORKSTATION=$WORKSTATION"
    printf 'device ws0.%s\n' fabric=ws "id=$address" "home=$WORKSTATION" \
        "type=${FABRIC_GPUS[ee]%% *}"
}

# A container would see the whole machine's CPU use, so its /proc/stat stands
# still, in /run/lab/stat.
lenders_prepare_node() {
    contains "$1" "$DESKTOP" "$WORKSTATION" || return 0
    on "$1" mkdir -p /run/dbus
    on "$1" install -d -m 1777 /tmp/vram
    ((VM)) || on "$1" sh -c \
        'cat /proc/stat >/run/lab/stat && mount --bind /run/lab/stat /proc/stat'
    daemon_start dbus "$1"
    daemon_start logind "$1"
}
