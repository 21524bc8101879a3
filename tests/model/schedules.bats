#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The model test of tests/unit at full length, and against brokers with a fault
# planted in a copy of one source file, to show that it can fail.

bats_require_minimum_version 1.5.0

CHECKOUT=$(realpath "$BATS_TEST_DIRNAME/../..")

# Thousands of schedules are one test to Check.
export CK_TIMEOUT_MULTIPLIER=10

compile() {
    # shellcheck disable=SC2046 # a list of flags
    gcc -std=gnu23 -D_GNU_SOURCE -I"$CHECKOUT" -I"$BUILD" "$@" \
        $(pkg-config --cflags --libs check gio-unix-2.0 jansson inih munge)
}

# link_model PROGRAM [SOURCE]: the source stands in for its namesake.
link_model() {
    compile -o "$@" "$BATS_FILE_TMPDIR"/*.o "$BUILD"/broker/.libs/libcore.a \
        "$BUILD"/broker/fabric/.libs/libfabric.a "$BUILD"/common/.libs/libcommon.a \
        -lcurl -lvirt -lxml2 -lsqlite3 -lm
}

setup_file() {
    BUILD=$("$CHECKOUT/contrib/lab/hotgres-lab" build)
    export BUILD
    cd "$BATS_FILE_TMPDIR" || return
    compile -O2 -c "$CHECKOUT"/tests/unit/{main,broker_model,world,world_fabric,world_node}.c
    link_model model
}

# catches FILE SED-SCRIPT COMPLAINT
catches() {
    local planted=$BATS_TEST_TMPDIR/planted
    sed "$2" "$CHECKOUT/broker/$1" >"$planted.c"
    run ! cmp -s "$CHECKOUT/broker/$1" "$planted.c"
    link_model "$planted" "$planted.c"
    MODEL_COUNT=5000 run -1 "$planted"
    grep -Eo "seed [0-9]+: .*($3).*" <<<"$output" | sed 's/^/# /' >&3
    grep -Eq "seed [0-9]+: .*($3)" <<<"$output"
}

@test "100,000 schedules break no promise" {
    seq 0 2000 99999 | MODEL_COUNT=2000 xargs -P "$(nproc)" -I{} \
        env MODEL_FIRST={} "$BATS_FILE_TMPDIR/model"
}

@test "it catches a fabric call whose intent is not durable" {
    catches move.c '/device->doubts++;/{n;d}' 'before its intent was durable'
}

@test "it catches a restart that forgets the calls in flight" {
    catches persist.c 's/device->doubts = .*number_of.*/device->doubts = 0;/' \
        'a rescan brought|a late detach|a second host|pulled from a host|one too many|is not there'
}

@test "it catches silence taken for consent" {
    catches fence.c 's/if (failure)$/if (0)/' 'pulled from a host that had it'
}
