# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What the cluster tests share. A file says "load helpers", and then either
# calls lab_up in each test, for a lab of that test's own, or once in
# setup_file, for one that its tests share. Either is taken down again, and its
# logs are shown when a test fails. A file with its own teardown or
# teardown_file ends them with lab_teardown and lab_down.
#
# HOTGRES_TEST_SLURM=24.11 picks the release of Slurm. HOTGRES_TEST_LAG=PATTERN
# makes the programs and libraries of that name slow; "test" is the test itself.

bats_require_minimum_version 1.5.0

CHECKOUT=$(realpath "${BASH_SOURCE[0]%/*}/../..")

lab() {
    [[ ${HOTGRES_TEST_LAG:-} != test ]] || sleep "0.$((SRANDOM % 2 * (SRANDOM % 10)))"
    "$CHECKOUT/contrib/lab/hotgres-lab" "$@"
}

# lab_start [OPTION...]: brings up the lab that HOTGRES_LAB names.
lab_start() {
    if [[ ${HOTGRES_TEST_LAG:-} ]]; then
        local library
        library=$(mktemp -dp "$BATS_RUN_TMPDIR")/lag.so
        gcc -shared -fPIC -o "$library" "$CHECKOUT/tests/cluster/lag.c"
        set -- --copy "$library" --env LD_PRELOAD=/etc/slurm/lag.so \
            --env "LAG=$HOTGRES_TEST_LAG" "$@"
    fi
    lab up ${HOTGRES_TEST_SLURM:+--slurm "$HOTGRES_TEST_SLURM"} "$@"
}

# lab_up [OPTION...]
lab_up() {
    export HOTGRES_LAB=${BATS_TEST_TMPDIR:-$BATS_FILE_TMPDIR}/lab
    lab_start "$@"
}

# pmix_lab_up [OPTION...]: for steps that use PMIx on several nodes.
pmix_lab_up() {
    lab_up --env SLURM_TASK_PROLOG=/mnt/checkout/tests/cluster/gate "$@"
}

# Leaves alone a lab that the caller's environment names.
lab_down() {
    [[ ${HOTGRES_LAB:-} != "$BATS_RUN_TMPDIR"/* ]] || lab_finish
}

# A daemon that a sanitizer has stopped fails the test, missed or not.
lab_finish() {
    local found=0
    ! grep -as -A 30 -E 'ERROR: [A-Za-z]+Sanitizer|: runtime error: ' \
        "$HOTGRES_LAB"/log/*.log || found=1
    lab down && ((!found))
}

lab_dump() {
    [[ ${HOTGRES_LAB:-} == "$BATS_RUN_TMPDIR"/* ]] || return 0
    local log
    for log in "$HOTGRES_LAB"/log/*.log; do
        [[ -s $log && $log != */munged-* ]] || continue
        echo "--- ${log##*/}"
        grep -aEiv 'pmix' "$log" | tail -n 25
    done
    echo "--- the cluster"
    as root timeout 2 squeue --states=all --format='%i %u %T %N %b %r' |
        tail -n 30
    as root timeout 2 sinfo --Node --format='%N %T %E'
    lab fabric --verbose | jq -c '.devices[], del(.devices, .others)'
} 2>&1

lab_teardown() {
    [[ ${BATS_TEST_COMPLETED:-}${BATS_TEST_SKIPPED:-} ]] || lab_dump || true
    [[ ${HOTGRES_LAB:-} != "$BATS_TEST_TMPDIR"/* ]] || lab_finish
}

teardown() {
    lab_teardown
}

teardown_file() {
    lab_down
}

# as USER [--on HOST] COMMAND...: on the login node by default. A command that
# hangs fails its test instead of the whole run.
as() {
    local login=(--user "$1")
    shift
    if [[ $1 == --on ]]; then
        login+=("$1" "$2")
        shift 2
    fi
    lab run "${login[@]}" -- timeout -k 5 "${COMMAND_TIMEOUT:-120}" "$@" 3>&-
}

# on HOST COMMAND...: as root.
on() {
    as root --on "$@"
}

# wait_for [-t SECONDS] COMMAND...: until the command succeeds. It asks less often
# as time passes, which leaves the processors to what it waits for.
wait_for() {
    local limit=${WAIT_TIMEOUT:-60} said tries=0
    if [[ $1 == -t ]]; then
        limit=$2
        shift 2
    fi
    local deadline=$((SECONDS + limit))
    until said=$("$@" 2>&1); do
        if ((SECONDS >= deadline)); then
            printf 'waited %d s for: %s\n%s\n' "$limit" "$*" "$said" >&2
            return 1
        fi
        sleep "0.$((tries < 16 ? 1 + tries++ / 4 : 5))"
    done
}

# assert_equal ACTUAL EXPECTED
assert_equal() {
    [[ $1 == "$2" ]] && return
    printf 'expected: %s\n  actual: %s\n' "$2" "$1" >&2
    return 1
}

# assert_contains TEXT PART
assert_contains() {
    [[ $1 == *"$2"* ]] && return
    printf 'expected to find: %s\nin: %s\n' "$2" "$1" >&2
    return 1
}

# prints EXPECTED COMMAND...: for wait_for, or as an assertion.
prints() {
    local actual
    actual=$("${@:2}") && assert_equal "$actual" "$1"
}

# log_has NAME PATTERN: searches $HOTGRES_LAB/log/NAME.log.
log_has() {
    grep -Eq -- "$2" "$HOTGRES_LAB/log/$1.log"
}

# fabric FILTER: jq on the simulator's verbose view.
fabric() {
    local view
    view=$(lab fabric --verbose) && jq -cr "$1" <<<"$view"
}

# devices FILTER: jq on what "hotgres list --json" prints.
devices() {
    local list
    list=$(as alice hotgres list --json) && jq -cr "$1" <<<"$list"
}

# Prints the names of the GPUs that are wired to a node, on one line.
wired_to() {
    fabric "[.devices[] | select(.host == \"$1\").name] | join(\" \")"
}

# submit USER SBATCH-ARGUMENT...: prints the job's id.
submit() {
    as "$1" sbatch --parsable "${@:2}"
}

# job_field JOB FIELD: one of squeue's --Format fields.
job_field() {
    as root squeue --noheader --states=all --jobs="$1" --Format="$2:"
}

job_state() {
    job_field "$1" State
}

# wait_job JOB STATE
wait_job() {
    wait_for prints "$2" job_state "$1"
}

# job_output USER JOB
job_output() {
    cat "$HOTGRES_LAB/home/$1/slurm-$2.out"
}

# Unlike a kill, this lets it save its state.
restart_slurmctld() {
    as root scontrol shutdown slurmctld
    wait_for eval '! lab pid slurmctld'
    lab start slurmctld
}

# wait_registered NODE: with a slurmctld that has just started, which would hold
# back a step until then, and for long after.
wait_registered() {
    wait_for eval "as root scontrol show node $1 | grep 'SlurmdStartTime=[0-9]'"
}

queue_is_empty() {
    prints '' as root squeue --noheader
}

assert_no_violation() {
    prints '[]' fabric .reasons
}

assert_no_drained_node() {
    prints '' as root sinfo --noheader --list-reasons
}

# fits SCHEMA COMMAND...: checks what carol's hotgres prints with --json.
fits() {
    as carol hotgres --json "${@:2}" >"$BATS_TEST_TMPDIR/output"
    /usr/bin/jsonschema --base-uri "file://$CHECKOUT/schema/cli/" \
        -i "$BATS_TEST_TMPDIR/output" "$CHECKOUT/schema/cli/$1.json"
}
