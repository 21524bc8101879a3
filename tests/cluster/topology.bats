#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# Placement by topology. The tests share a lab, and each leaves the pool idle.
# gpu0-3 are in the enclosure next to n2, and gpu4-7 in the one next to n1.

load helpers
load jobs

setup_file() {
    cat >"$BATS_FILE_TMPDIR/graph" <<'END'
[enclosure east]
id = U000001
[enclosure west]
id = U000002
[switch left]
[switch right]
[links rack]
n1 = left 100G
n2 = right 100G
west = left/p1 40G
east = right 40G
left = right 2.5G
END
    lab_up --nodes 2 --enclosure-size 4 --hotgres-file "$BATS_FILE_TMPDIR/graph" \
        --slurm-conf GresTypes=gpu,nic --gres-conf 'NodeName=n1 Name=nic Count=1' \
        --slurm-conf 'NodeName=n1 Gres=gpu:a100:8,nic:1'
}

# refused CAUSE SBATCH-ARGUMENT...
refused() {
    run -1 submit alice "${@:2}" --wrap true
    assert_contains "$output" "$1"
}

# Prints the simulator's enclosure for each GPU that a held job could open.
enclosures_of() {
    fabric "[.devices[] | select(.uuid as \$uuid | \"$(starts "$1" | xargs)\" |
        split(\" \") | index(\$uuid)).enclosure] | sort | join(\" \")"
}

says() {
    run -0 as alice hotgres topology "${@:2}"
    assert_contains "$(tr -s ' \n' ' ' <<<"$output")" "$1"
}

@test "a job gets one enclosure, the nearest, and a map that agrees with the wiring" {
    # shellcheck disable=SC2016 # the job's variables
    job=$(submit alice -w n1 --gres=gpu:3 --wrap 'cp $HOTGRES_MAP map
        echo $HOTGRES_MAP >path; '"$HOLD_SCRIPT")
    wait_started "$job"
    prints 'U000002 U000002 U000002' enclosures_of "$job"

    map=$HOTGRES_LAB/home/alice/map
    /usr/bin/jsonschema -i "$map" "$CHECKOUT/schema/map.json"
    prints "$(fabric '[.devices[] | select(.host == "n1") | [.name, .uuid, .address]]')" \
        jq -c '[.devices[] | [.name, .uuid, .address]] | sort' "$map"
    prints '["n1",[["west","switch",["west","left"]]],[true]]' jq -c '[.node,
        ([.devices[] | [.peer_group, .peer_kind, .path]] | unique),
        [.peers[].direct]]' "$map"

    path=$(<"$HOTGRES_LAB/home/alice/path")
    run -1 as bob --on n1 cat "$path"
    assert_contains "$output" 'Permission denied'
    finish "$job"
    wait_for on n1 test ! -e "$path"
    wait_pool_idle
}

# scatter: leaves two GPUs free in each enclosure, with jobs $near and $far.
scatter() {
    near=$(hold bob -w n1 --gres=gpu:2 --gpu-peer=spread)
    wait_started "$near"
    far=$(hold bob -w n2 --gres=gpu:2 --gpu-peer=spread)
    wait_started "$far"
    prints 'U000001 U000002' enclosures_of "$near"
    prints 'U000001 U000002' enclosures_of "$far"
}

@test "required waits while only scattered GPUs are free, and starts when a group is" {
    scatter
    job=$(hold alice --gres=gpu:3 --gpu-peer=required)
    wait_for eval "as alice hotgres why $job --json | jq -e '.kept | length == 3'"
    prints PENDING job_state "$job"
    prints 4 devices '[.devices[] | select(.jobs == [])] | length'

    finish "$far"
    wait_started "$job"
    prints 1 eval "enclosures_of $job | xargs -n1 | uniq | wc -l"
    prints RUNNING job_state "$near"
    finish "$job"
    finish "$near"
    wait_pool_idle
    assert_no_violation
}

@test "with node, each node has an enclosure of its own" {
    # shellcheck disable=SC2016 # the job's variable
    as alice srun -N2 --gres=gpu:3 --gpu-peer=node sh -c 'gpus-open >open.$SLURMD_NODENAME'
    for node in n1 n2; do
        prints '[3]' fabric "[.devices[] | select(.uuid | inside(
            \"$(xargs <"$HOTGRES_LAB/home/alice/open.$node")\"))] |
            group_by(.enclosure) | map(length)"
    done
    wait_pool_idle
}

# pair_map [OPTION...]: the map of a job with two GPUs on n1. While the last job
# has its pair, a plain one may get warm GPUs of two enclosures.
pair_map() {
    wait_pool_idle
    # shellcheck disable=SC2016 # the job's variable
    as alice srun -Q -w n1 --gres=gpu:2 "$@" sh -c 'cat $HOTGRES_MAP'
}

@test "ACS that redirects fails a job that requires peers, and no other" {
    bridge=$(pair_map | jq -r '.peers[0].reason' | grep -Eo '0000:[0-9a-f:]+\.0')
    config=/sys/bus/pci/devices/$bridge/config
    # In the simulator's tree: an ACS capability with Request Redirect on.
    { head -c 256 /dev/zero && printf '\x0d\0\1\0\x5f\0\4\0'; } |
        on n1 dd of="$config" status=none

    run ! pair_map --gpu-peer=required
    assert_contains "$output" "no direct path: ACS on bridge $bridge"
    prints false jq '.peers[0].direct' <(pair_map)
    on n1 rm "$config"
    prints true jq '.peers[0].direct' <(pair_map --gpu-peer=required)
    wait_pool_idle
    assert_no_drained_node
}

@test "what no enclosure can ever give is refused at submit, with the cause" {
    refused 'needs 5 devices in one peer group, and the largest, east, has 4' \
        --gres=gpu:5 --gpu-peer=required
    refused 'only a ring joins the devices of several nodes' \
        -N2 --gres=gpu:1 --gpu-peer=required
    refused 'needs 3 uplinks, and the devices that it can have are behind 2' \
        --gres=gpu:3 --gpu-peer=spread
    refused 'give required, node or spread' --gres=gpu:1 --gpu-peer=maybe
}

@test "a GRES that the pool does not serve takes no place in a peer group" {
    as alice srun --gres=gpu:4,nic:1 --gpu-peer=required true
    wait_pool_idle
}

@test "hotgres topology shows the enclosures, the peer groups and the links" {
    says 'east switch gpu[0-3] west switch gpu[4-7]'
    says 'west - left p1 40 Gbit/s'
    says '"switch left" -- "switch right" [label="2.5 Gbit/s"' --dot
    fits topology topology
    prints '[["left","right"],5]' jq -c '[.switches, (.links | length)]' \
        "$BATS_TEST_TMPDIR/output"
}

# lstopo_of MATRIX: a host with gpu0-3 and an NVSwitch, as hwloc writes it.
lstopo_of() {
    local i sets='cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1"'
    local indexes='OSDev:20 OSDev:21 OSDev:22 OSDev:23 PCIDev:30 '
    cat <<END
<?xml version="1.0" encoding="UTF-8"?>
<topology version="2.0">
<object type="Machine" os_index="0" $sets allowed_cpuset="0x1" allowed_nodeset="0x1" gp_index="1">
<object type="NUMANode" os_index="0" $sets gp_index="2"/>
<object type="PU" os_index="0" $sets gp_index="3"/>
<object type="Bridge" gp_index="4" bridge_type="0-1" depth="0" bridge_pci="0000:[00-00]">
END
    for i in 0 1 2 3; do
        cat <<END
<object type="PCIDev" gp_index="1$i" pci_busid="0000:00:0$i.0" pci_type="0302 [10de:20b0] [0000:0000] a1">
<object type="OSDev" gp_index="2$i" name="nvml$i" osdev_type="1">
<info name="NVIDIAUUID" value="$(fabric ".devices[$i].uuid")"/>
</object></object>
END
    done
    cat <<END
<object type="PCIDev" gp_index="30" subtype="NVSwitch" pci_busid="0000:00:09.0" pci_type="0680 [10de:1af1] [0000:0000] a1"/>
</object></object>
<distances2hetero nbobjs="5" kind="25" name="NVLinkBandwidth">
<indexes length="${#indexes}">$indexes</indexes>
<u64values length="${#1}">$1</u64values>
</distances2hetero>
</topology>
END
}

@test "hwloc's NVLinks become [peers] sections" {
    as alice srun --gres=gpu:8 true
    xml=$HOTGRES_LAB/home/node.xml
    # A chain: its ends are no peers of each other.
    lstopo_of '9 5 0 0 0 5 9 5 0 0 0 5 9 5 0 0 0 5 9 0 0 0 0 0 9 ' >"$xml"
    says '[peers nvlink-gpu0] kind = nvlink devices = gpu0 devices = gpu1 [peers nvlink-gpu2]' \
        --hwloc=/home/node.xml
    lstopo_of '9 0 0 0 5 0 9 0 0 0 0 0 9 0 5 0 0 0 9 5 5 0 5 5 9 ' >"$xml"
    fits topology topology --hwloc=/home/node.xml
    prints '[["gpu0","gpu2","gpu3"]]' jq -c '[.peer_groups[].devices]' \
        "$BATS_TEST_TMPDIR/output"
    run -1 as alice hotgres topology --hwloc=/etc/passwd
    assert_contains "$output" 'hwloc cannot read /etc/passwd'
    wait_pool_idle
}
