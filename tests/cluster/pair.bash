# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Two labs of one shape that a file's tests share: "stock", the oracle, and
# "hotgres". Load it after helpers, whose teardowns it replaces.

SIDES=(stock hotgres)
SIDE=

# side SIDE COMMAND...: any helper, in that lab.
side() {
    SIDE=$1 HOTGRES_LAB=$BATS_FILE_TMPDIR/$1 "${@:2}"
}

# on_both COMMAND...: in both labs at once, with SIDE set.
on_both() {
    local name job jobs=() failed=0
    for name in "${SIDES[@]}"; do
        side "$name" "$@" 3>&- &
        jobs+=($!)
    done
    for job in "${jobs[@]}"; do
        wait "$job" || failed=1
    done
    return $failed
}

# side_up OPTION...
side_up() {
    [[ $SIDE != stock ]] || set -- --stock "$@"
    lab_start "$@"
}

# Prints the version of Slurm that the labs run, such as 22.05.8.
slurm_version() {
    side stock as root sinfo --version | cut -d' ' -f2
}

teardown() {
    [[ ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] ||
        side hotgres lab_dump || true
}

teardown_file() {
    on_both lab_down
}
