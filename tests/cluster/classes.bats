#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# tests/run: every-release
# shellcheck disable=SC2016 # the jobs' variables
#
# FPGAs and NICs from the pool. The tests share a lab, and each leaves it idle.

load helpers
load jobs

# Prints how many GPUs, FPGAs, NICs and NICs' management nodes it may open.
COUNT='for kind in nvidia uio infiniband/uverbs infiniband/umad; do
    for node in /dev/$kind[0-9]*; do
        [ ! -c "$node" ] || LC_ALL=C cat "$node" 2>&1
    done | grep -c "No such device"
done | xargs'

setup_file() {
    lab_up --nodes 3 --reach n1,n2 --slots 4 --pool a100:2,h100:2,u280:4,cx6:1 \
        --local n2:t4:1 --node-conf n3:Gres=fpga:1 \
        --gres-conf 'NodeName=n3 Name=fpga File=/dev/full'
}

# opens COUNTS SRUN-OPTION...
opens() {
    prints "$1" as alice srun -Q "${@:2}" sh -c "$COUNT"
}

busy() {
    as root hotgres list --json |
        jq -r '[.devices[] | select(.jobs != []).type] | sort | join(" ")'
}

@test "a job gets FPGAs or a NIC alone, and they move between nodes" {
    opens '0 4 0 0' -w n1 --gres=fpga:4
    opens '0 0 1 0' -w n1 --gres=nic:1
    opens '0 3 0 0' -w n2 --gres=fpga:u280:3
    prints 3 fabric '[.devices[] | select(.type == "u280" and .host == "n2")] | length'
    prints '["fpga","gpu","nic"]' eval 'as bob hotgres list --json |
        jq -c "[.devices[].class] | unique"'
    assert_no_violation
}

@test "each class has its variable, and a step only what it asks for" {
    job=$(hold alice -w n1 --gres=gpu:2,fpga:2,nic:1)
    wait_started "$job"
    opens '2 2 1 0' --jobid "$job" --overlap
    opens '0 1 0 0' --jobid "$job" --overlap --gres=fpga:1
    opens '0 0 0 0' -w n1
    opens '0 1 0 0' -w n1 --gres=fpga:1
    prints '0 0 0 0' as bob --on n1 sh -c "$COUNT"
    prints '2 2 1 unset' as alice srun --jobid "$job" --overlap bash -c '
        for list in "$HOTGRES_GPUS" "$HOTGRES_FPGAS" "$HOTGRES_NICS"; do
            tr , "\n" <<<"$list" | grep -c .
        done | xargs -d "\n" printf "%s "; echo "${OMPI_MCA_btl_openib_if_include-unset}"'
    wait_for prints 'a100 a100 cx6 u280 u280' busy
    finish "$job"
}

@test "a job with several classes gets all or nothing" {
    wait_pool_idle
    first=$(hold bob -w n2 --gres=nic:1)
    wait_started "$first"
    second=$(hold alice -w n1 --gres=gpu:1,fpga:1,nic:1)
    wait_blocked "$second"
    prints cx6 busy
    run as alice hotgres why "$second"
    assert_contains "$output" nic
    finish "$first"
    wait_started "$second"
    opens '1 1 1 0' --jobid "$second" --overlap
    finish "$second"
    assert_no_violation
}

@test "beside another class, GPUs are local if they can be, or else of one type" {
    prints t4 eval 'types_of "$(as alice srun -Q -w n2 --gres=gpu:1,nic:1 gpus-open)"'
    job=$(hold bob -w n1 --gres=gpu:a100:1)
    wait_started "$job"
    prints 'h100 h100' eval \
        'types_of "$(as alice srun -Q -w n1 --gres=gpu:2,fpga:1 gpus-open | xargs)"'
    finish "$job"
}

@test "a requirement judges a job's GPUs, or its FPGAs if it has no GPU" {
    opens '2 0 1 0' --gres=gpu:2,nic:1 --gpu-require="type == 'h100'"
    run -0 as alice srun -Q --gres=fpga:1 --gpu-require="name == 'fpga3'" \
        sh -c 'cat "$HOTGRES_MAP"'
    prints fpga3 jq -r '.devices[].name' <<<"$output"
    run -1 submit alice --gres=gpu:1,nic:1 --gpu-require="type == 'cx6'" --wrap true
    assert_contains "$output" 'no device of the pool meets it'
}

@test "a wish neither counts nor judges a device of a local type" {
    opens '1 4 0 0' -w n2 --gres=gpu:t4:1,fpga:4 --gpu-require="class == 'fpga'"
}

@test "on a node without FPGA slots, Slurm only counts FPGAs, as without hotgres" {
    as alice srun -w n3 --gres=fpga:1 head -c1 /dev/full >/dev/null
    as alice srun -w n3 head -c1 /dev/full >/dev/null
}

@test "more than the pool has of a class is refused" {
    assert_refused --gres=nic:2
    assert_refused -N2 --gres=gpu:1,fpga:3
    assert_refused --gres=gpu:u280:1
}

@test "check finds nothing wrong, and misses a class in GresTypes" {
    run as root hotgres check
    [[ $output != *GresTypes*'no job could'* && $output != *'does not match'* ]]
    sed -i 's/^\(GresTypes=.*\),nic/\1/' "$HOTGRES_LAB/etc/slurm/slurm.conf"
    run -1 as root hotgres check
    assert_contains "$output" "no job could ask for some of the pool's devices"
}
