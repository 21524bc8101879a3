# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Turns the options of "up" into a checked description of the cluster. Lists of
# GPUs hold one type name for each GPU.
# shellcheck disable=SC2034 # the other parts read these

NODES=4 SLOTS=8 ATTACH_MS=0 DETACH_MS=0 HOST_LIMIT=16 SHARDS=0
FABRIC_API=expether SLURM='' STOCK=0 ACCOUNTING=0 AUTH=0 BARE=0 CORES=0
ROOT='' VM=0 NESTED=0 SYSTEMD=0 HOTPLUG=acpi DRIVER=uio
STANDBY=0
ENCLOSURE_SIZE=2 HOTGRES_FILES=()
SWITCHES=0 SPINES=1 CABLES=1 CABLE_MBIT=100 SWITCH_NAMES=()
DESKTOP='' WORKSTATION=''
SLURM_CONF=() GRES_CONF=() CGROUP_CONF=() PLUGSTACK_CONF=() HOTGRES_SETTINGS=()
COPIES=() PACKAGES=() ENVIRONMENT=() NODE_NAMES=() FABRICS=()
# What Slurm's expect and Python test suites run.
SUITE_PACKAGES=(bc expect file procps psmisc python3-jsonpatch python3-pexpect
    python3-pytest python3-requests sudo time)
APIS=(expether libvirt redfish redfish-patch-links redfish-patch-endpoints
    redfish-blocks liqid cdim cdim-oss script)
# The types that are not GPUs.
declare -gA CLASSES=([u280]=fpga [cx6]=nic)
# By fabric, and by node.
declare -gA FABRIC_NODES=() FABRIC_GPUS=() FABRIC_APIS=()
declare -gA LOCAL_GPUS=() POOL_TYPES=() NODE_SETTINGS=()

# set_number VARIABLE MIN MAX OPTION VALUE
set_number() {
    if [[ ! $5 =~ ^(0|[1-9][0-9]{0,8})$ ]] || (($5 < $2 || $5 > $3)); then
        usage_error "$4 takes a number from $2 to $3, not \"$5\""
    fi
    printf -v "$1" %d "$5"
}

# Prints "a a b" for "a:2,b:1".
expand_pool() {
    local item count one='[A-Za-z][A-Za-z0-9_]*:[1-9][0-9]{0,3}'
    [[ $1 =~ ^$one(,$one)*$ ]] ||
        usage_error "\"$1\" is not TYPE:COUNT[,TYPE:COUNT...]"
    for item in ${1//,/ }; do
        for ((count = ${item#*:}; count > 0; count--)); do
            printf '%s ' "${item%:*}"
        done
    done
}

# Prints "n1 n2" for "n1,n2".
expand_nodes() {
    local node
    [[ $1 =~ ^[a-z0-9,]+$ ]] || usage_error "\"$1\" is not NODE[,NODE...]"
    for node in ${1//,/ }; do
        contains "$node" "${NODE_NAMES[@]}" || usage_error "no such node: $node"
        printf '%s ' "$node"
    done
}

# Prints the words of a list once each, in their order.
distinct() {
    local word seen=()
    for word in $1; do
        contains "$word" "${seen[@]}" || seen+=("$word")
    done
    echo "${seen[*]}"
}

# add_fabric NAME:NODES:POOL[@API]
add_fabric() {
    local name nodes pool node api=$FABRIC_API
    IFS=: read -r name nodes pool <<<"${1%@*}"
    [[ $1 != *@* ]] || api=${1##*@}
    if ! contains "$api" "${APIS[@]}" || [[ $1 == *@libvirt ]]; then
        usage_error "no such fabric: $api"
    fi
    if [[ ! $name =~ ^[a-z][a-z0-9]*$ ]] || contains "$name" "${FABRICS[@]}"; then
        usage_error "\"$name\" cannot name another fabric"
    fi
    ((${#FABRICS[@]} < 5)) || usage_error "a lab has at most 5 fabrics"
    FABRICS+=("$name")
    FABRIC_APIS[$name]=$api
    FABRIC_NODES[$name]=$(expand_nodes "$nodes")
    FABRIC_GPUS[$name]=$(expand_pool "$pool")
    pool=$(distinct "${FABRIC_GPUS[$name]}")
    for node in ${FABRIC_NODES[$name]}; do
        POOL_TYPES[$node]=$(distinct "${POOL_TYPES[$node]:-} $pool")
    done
}

# append_per_node ARRAY NODES TEXT
append_per_node() {
    local -n table=$1
    local node nodes
    nodes=$(expand_nodes "$2")
    for node in $nodes; do
        table["$node"]+="$3 "
    done
}

check_cluster() {
    local node type types
    for node in "${NODE_NAMES[@]}"; do
        read -ra types <<<"${POOL_TYPES[$node]:-}"
        ((${#types[@]} * SLOTS <= 64)) ||
            usage_error "$node would have more than 64 slots"
        read -ra types <<<"${LOCAL_GPUS[$node]:-}"
        ((${#types[@]} <= 64)) ||
            usage_error "$node would have more than 64 local GPUs"
        for type in "${types[@]}"; do
            [[ ! ${CLASSES[$type]:-} ]] || usage_error "$type cannot be local"
            if contains "$type" "${POOL_TYPES[$node]:-}"; then
                usage_error "$type is a pool type on $node, so cannot be local"
            fi
        done
    done
    [[ ${DEBIAN_SUITE[$SLURM]:-} ]] ||
        usage_error "--slurm takes one of ${!DEBIAN_SUITE[*]}"
    ((!STANDBY || !STOCK)) || usage_error "--stock has no broker to stand by"
    vm_check_options
}

# Without hotgres, every slot is a GPU of the node's own.
make_slots_local() {
    local node type
    for node in "${!POOL_TYPES[@]}"; do
        for type in ${POOL_TYPES[$node]}; do
            LOCAL_GPUS[$node]+=$(expand_pool "$type:$SLOTS")
        done
    done
    POOL_TYPES=() FABRICS=()
}

# The release that this machine's Debian has, if the lab knows it.
default_slurm() {
    local release
    for release in "${!DEBIAN_SUITE[@]}"; do
        machine_has_slurm "$release" && echo "$release" && return
    done
    echo 22.05
}

options_parse() {
    local pool=a100:8 reach='' fabrics=() locals=() settings=() item gpus
    while (($#)); do
        case $1 in
        --stock) STOCK=1 && shift && continue ;;
        --accounting) ACCOUNTING=1 && shift && continue ;;
        --slurm-tests) PACKAGES+=("${SUITE_PACKAGES[@]}") && shift && continue ;;
        --standby) STANDBY=1 && shift && continue ;;
        --cores) CORES=1 && shift && continue ;;
        --bare) BARE=1 && shift && continue ;;
        --auth) AUTH=1 && shift && continue ;;
        --vm) VM=1 && shift && continue ;;
        --nested) NESTED=1 && shift && continue ;;
        --systemd) SYSTEMD=1 && PACKAGES+=(systemd) && shift && continue ;;
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --nodes) set_number NODES 1 250 "$1" "${2:-}" ;;
        --slots) set_number SLOTS 1 64 "$1" "${2:-}" ;;
        --attach-ms) set_number ATTACH_MS 0 3600000 "$1" "${2:-}" ;;
        --detach-ms) set_number DETACH_MS 0 3600000 "$1" "${2:-}" ;;
        --host-limit) set_number HOST_LIMIT 1 32 "$1" "${2:-}" ;;
        --enclosure-size) set_number ENCLOSURE_SIZE 1 64 "$1" "${2:-}" ;;
        --switches) set_number SWITCHES 1 16 "$1" "${2:-}" ;;
        --spines) set_number SPINES 1 4 "$1" "${2:-}" ;;
        --cables) set_number CABLES 1 4 "$1" "${2:-}" ;;
        --cable-mbit) set_number CABLE_MBIT 1 100000 "$1" "${2:-}" ;;
        --shards) set_number SHARDS 0 1000 "$1" "${2:-}" ;;
        --fabric) FABRIC_API=${2:-} ;;
        --hotplug) HOTPLUG=${2:-} ;;
        --driver) DRIVER=${2:-} ;;
        --slurm) SLURM=${2:-} ;;
        --root) ROOT=$(realpath -e "${2:-}") ;;
        --pool) pool=${2:-} ;;
        --reach) reach=${2:-} ;;
        --add-fabric) fabrics+=("${2:-}") ;;
        --desktop) DESKTOP=${2:-} ;;
        --workstation) WORKSTATION=${2:-} ;;
        --local) locals+=("${2:-}") ;;
        --node-conf) settings+=("${2:-}") ;;
        --slurm-conf) SLURM_CONF+=("${2:-}") ;;
        --gres-conf) GRES_CONF+=("${2:-}") ;;
        --cgroup-conf) CGROUP_CONF+=("${2:-}") ;;
        --plugstack-conf) PLUGSTACK_CONF+=("${2:-}") ;;
        --hotgres-conf) HOTGRES_SETTINGS+=("${2:-}") ;;
        --hotgres-file) HOTGRES_FILES+=("$(realpath -e "${2:-}")") ;;
        --copy) COPIES+=("${2:-}") ;;
        --package) PACKAGES+=("${2:-}") ;;
        --env) ENVIRONMENT+=("${2:-}") ;;
        *) usage_error "no such option: $1" ;;
        esac
        shift 2 || usage_error "$1 needs a value"
    done
    options_resolve
}

# Reads the locals of options_parse, which had to wait for the list of nodes.
options_resolve() {
    SLURM=${SLURM:-$(default_slurm)}
    mapfile -t NODE_NAMES < <(seq -f n%g "$NODES")
    [[ $reach ]] || reach=$(seq -s , -f n%g "$NODES")
    for item in "ee:$reach:$pool" "${fabrics[@]}"; do
        add_fabric "$item"
    done
    for item in "${locals[@]}"; do
        gpus=$(expand_pool "${item#*:}")
        append_per_node LOCAL_GPUS "${item%%:*}" "$gpus"
    done
    for item in "${settings[@]}"; do
        append_per_node NODE_SETTINGS "${item%%:*}" "${item#*:}"
    done
    for item in "${HOTGRES_SETTINGS[@]}"; do
        [[ $item == ?*.?*=* ]] || usage_error "\"$item\" is not SECTION.KEY=VALUE"
    done
    for item in "${ENVIRONMENT[@]}"; do
        [[ $item == [A-Za-z_]*=* ]] || usage_error "\"$item\" is not NAME=VALUE"
    done
    switches_name
    lenders_check_options
    check_cluster
    ((!STOCK)) || make_slots_local
}
