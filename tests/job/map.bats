#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The map that a job gets through the installed library, against the simulator.

load ../cluster/helpers

setup_file() {
    pmix_lab_up --nodes 4 --switches 2
}

step() {
    as alice srun --quiet --mpi=pmix "$@"
}

# Prints "HOST NAME UUID" for each device that the simulator has wired.
wiring() {
    fabric '.devices[] | select(.host) | "\(.host) \(.name) \(.uuid)"' | sort
}

# of_map FILTER
of_map() {
    jq -cr "$1" "$BATS_TEST_TMPDIR/map"
}

@test "an Open MPI program on 4 nodes gets a map that agrees with the wiring" {
    [[ ${HOTGRES_TEST_SLURM:-} != 24.11 ]] || skip "that lab has no Open MPI"
    as alice sh -c "mpicc -Wall -Wextra -Werror -o /home/alice/mpi \
        /mnt/checkout/tests/job/mpi.c \$(pkg-config --cflags --libs hotgres)"
    for order in after before; do
        seen=$(step --nodes=4 --gres=gpu:2 /home/alice/mpi $order)
        assert_equal "$(wiring | wc -l)" 8
        for rank in 0 1 2 3; do
            # Rank R runs on the node with the next number.
            assert_equal "$(awk -v rank=$rank '$1 == rank && $3 == "n" $2 + 1 {
                print $3, $4, $5 }' <<<"$seen" | sort)" "$(wiring)"
        done
        assert_equal "$(wc -l <<<"$seen")" 32
    done
}

@test "hotgres map gives each task the GPU that it is bound to" {
    step --ntasks=8 --ntasks-per-node=4 --gpus-per-task=1 --nodes=2 \
        hotgres map --json >"$BATS_TEST_TMPDIR/map"
    /usr/bin/jsonschema -i "$BATS_TEST_TMPDIR/map" "$CHECKOUT/schema/cli/map.json"
    assert_equal "$(of_map '.devices[] | "\(.host) \(.name) \(.uuid)"' | sort)" \
        "$(wiring)"
    prints '[1] 8' of_map \
        '"\([.ranks[].devices | length] | unique) \([.ranks[].devices[]] | unique | length)"'
    prints true of_map '[.ranks[.rank_ring[]].devices[]] == .device_ring'

    # The peer groups are the enclosures, and their members are nearest.
    assert_equal "$(of_map '.devices | group_by(.peer_group) | map(map(.name) | sort) | sort')" \
        "$(fabric '.devices | group_by(.enclosure) | map(map(.name) | sort) | sort')"
    # shellcheck disable=SC2016 # jq's variables
    prints '[true]' of_map '[.devices as $all | $all[] as $a | range(8) as $i |
        ($a.distances[$i] <= 1) ==
        ($a.peer_group == $all[$i].peer_group and $a.host == $all[$i].host)] | unique'
}

cable_problems() {
    as alice hotgres circuits --json --cables | jq -c '[.cables[].problem] | unique'
}

@test "the map has the job's circuits, and its ring follows them" {
    wait_for prints '[null]' cable_problems
    printf '%s\n' '0 2' '2 1' '1 3' '3 0' >"$HOTGRES_LAB/home/alice/crossed"
    step --nodes=4 --gres=gpu:1 --fabric-topology=@crossed --fabric-bandwidth=10M \
        hotgres map --json >"$BATS_TEST_TMPDIR/map"
    /usr/bin/jsonschema -i "$BATS_TEST_TMPDIR/map" "$CHECKOUT/schema/cli/map.json"
    prints 'n1n3 n1n4 n2n3 n2n4 n3n1 n3n2 n4n1 n4n2' \
        of_map '[.circuits[] | .host + .peer_host] | sort | join(" ")'
    prints '[10000000]' of_map '[.circuits[].rate] | unique'
    prints '[0,2,1,3]' of_map .rank_ring
}

@test "hotgres map prints once, also for a job without devices" {
    run -0 step --nodes=2 --gres=gpu:2 hotgres map
    assert_equal "$(grep -c '^gpu[0-7] .* a100 *GPU-' <<<"$output")" 4
    run -0 --separate-stderr step --nodelist=n1,n2 --nodes=2 hotgres map
    assert_equal "$(xargs <<<"$output")" \
        'RANK HOST DEVICES 0 n1 - 1 n2 - Ring of ranks 0,1 Ring of devices -'
}

@test "hotgres map says how to start it" {
    run -1 as alice hotgres map
    assert_contains "$output" 'start it with srun --mpi=pmix'
}

@test "a job that is submitted from another does not inherit its map" {
    as alice env HOTGRES_MAP=/run/hotgres/maps/ended.json \
        srun --quiet --mpi=pmix hotgres map
}
