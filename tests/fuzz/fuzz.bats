#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# Each fuzz target for a fixed number of seeded inputs or, with --all, all side
# by side for 10 minutes.

CHECKOUT=$BATS_TEST_DIRNAME/../..

setup_file() {
    local build seeds target extent jobs=()
    build=$("$CHECKOUT/contrib/lab/hotgres-lab" build)
    make -s -C "$build" -j"$(nproc)" fuzzers
    for seeds in "$BATS_TEST_DIRNAME"/seeds/*; do
        target=${seeds##*/} extent=(-seed=1 -runs=2000)
        [[ $target != agent ]] || extent=(-seed=1 -runs=100)
        [[ ! ${HOTGRES_TEST_ALL:-} ]] || extent=(-max_total_time=600)
        "$BATS_TEST_DIRNAME/run" "$build" "$target" "${extent[@]}" \
            >"$BATS_FILE_TMPDIR/$target" 2>&1 3>&- &
        jobs+=($!)
    done
    wait "${jobs[@]}" || true
}

has_no_finding() {
    cat "$BATS_FILE_TMPDIR/$1"
    [[ $(<"$BATS_FILE_TMPDIR/$1") =~ ^#[0-9]+[[:space:]]DONE ]]
}

@test "fuzz: the wire's framing" {
    has_no_finding wire
}

@test "fuzz: messages to the broker" {
    has_no_finding broker
}

@test "fuzz: messages to an agent" {
    has_no_finding agent
}

@test "fuzz: slurmctld's mirror" {
    has_no_finding mirror
}

@test "fuzz: expressions" {
    has_no_finding expr
}

@test "fuzz: hotgres.conf" {
    has_no_finding conf
}

@test "fuzz: the ExpEther Manager's replies" {
    has_no_finding expether
}

@test "fuzz: libvirt's XML" {
    has_no_finding libvirt
}

@test "fuzz: the replies of a Redfish service" {
    has_no_finding redfish
}

@test "fuzz: the replies of Liqid's Director" {
    has_no_finding liqid
}

@test "fuzz: the replies of CDIM" {
    has_no_finding cdim
}

@test "fuzz: the replies of a site's program" {
    has_no_finding script
}
