# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash disable=SC2154 # bats sets output
#
# The tests of shared regions that are the same over each $TRANSPORT.

load ../cluster/helpers

install_programs() {
    local build
    build=$(lab build)
    flock "$build" make -s -C "$build" tests/job/{ranks,door}
    install -m 755 "$build"/tests/job/{ranks,door} "$HOTGRES_LAB/home"
}

# step SRUN-ARGUMENT...
step() {
    as alice srun --quiet --mpi=pmix "$@"
}

# passes RANKS NODES SEED PROGRAM...
passes() {
    prints "$(yes "passed over $TRANSPORT" | head -n "$1")" \
        step --ntasks="$1" --nodes="$2" /home/ranks "${@:3}"
}

# keeps_the_model RANKS NODES SEED
keeps_the_model() {
    passes "$@" counters sharing relay random threads bulk
}

# said NAME RANK: srun drops output once a task was killed, so it is in files.
said() {
    cat "$HOTGRES_LAB/home/alice/$1.$2"
}

has_survived() {
    assert_contains "$(said "$@")" ' is gone: '
    assert_contains "$(said "$@")" 'libhotgres: cannot reach 0x'
    assert_contains "$(said "$@")" survived
}

survives_a_death() {
    run -137 step --nodes=3 --output=/home/alice/death.%t /home/ranks 1 death
    has_survived death 0
    has_survived death 1
    # The first to notice has no other rank to blame.
    assert_contains "$(said death 0 && said death 1)" 'rank 2 is gone'
}

# Bob knows the address of Alice's listener, and all of the secret but a bit.
admits_only_with_the_secret() {
    local invitation=$BATS_TEST_TMPDIR/invitation keep listener
    mkfifo "$BATS_TEST_TMPDIR/input"
    as alice --on n1 /home/door listen "$TRANSPORT" \
        <"$BATS_TEST_TMPDIR/input" >"$invitation" &
    listener=$!
    exec {keep}>"$BATS_TEST_TMPDIR/input"
    wait_for grep -q '}$' "$invitation"
    for change in 'del(.secret)' '.secret[15] |= . + 1 - 2 * (. % 2)'; do
        run -1 as bob --on n2 /home/door knock "$TRANSPORT" \
            < <(jq "$change" "$invitation")
        assert_contains "$output" 'cannot connect to rank 0: Connection refused'
    done
    prints admitted as alice --on n2 /home/door knock "$TRANSPORT" <"$invitation"
    exec {keep}>&-
    wait "$listener"
}

# has_no_listener PID COMMAND...: the command lists n1's sockets. A task
# inherits a listener of Slurm's PMIx plugin, which is not the library's.
has_no_listener() {
    local sockets
    sockets=$(on n1 "${@:2}" | grep -E "pid[= ]$1[, ]" | grep -v slurmstepd) &&
        [[ $sockets != *LISTEN* ]]
}

# is_closed_to_others COMMAND...: as for has_no_listener.
is_closed_to_others() {
    local keep runner pid address
    mkfifo "$BATS_TEST_TMPDIR/hold"
    step --nodelist=n1,n2 --nodes=2 --label /home/ranks 1 hold \
        <"$BATS_TEST_TMPDIR/hold" >"$BATS_TEST_TMPDIR/held" &
    runner=$!
    exec {keep}>"$BATS_TEST_TMPDIR/hold"
    wait_for grep -q '^0: holding' "$BATS_TEST_TMPDIR/held"
    read -r _ _ pid address < <(grep '^0: holding' "$BATS_TEST_TMPDIR/held")
    wait_for has_no_listener "$pid" "$@"

    local peek=(dd "if=/proc/$pid/mem" iflag=skip_bytes "skip=$((address))"
        bs=6 count=1 status=none)
    prints hidden on n1 "${peek[@]}"
    run -1 as bob --on n1 "${peek[@]}"
    assert_contains "$output" 'Permission denied'
    # No file has the region's memory either.
    assert_contains "$(on n1 grep "^${address#0x}-" "/proc/$pid/maps")" \
        '/memfd:hotgres (deleted)'
    exec {keep}>&-
    wait "$runner"
}
