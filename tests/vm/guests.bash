# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What the tests on guests share, besides the cluster tests' helpers. Guests
# are slow to boot, so a file's tests share one lab, and each leaves it idle.

load ../cluster/helpers
load ../cluster/jobs

# shellcheck disable=SC2034 # for the tests
MEMORY_SIZE=1048576 WAIT_TIMEOUT=180
: "${COMMAND_TIMEOUT:=300}"

# An emulated sleep costs a tenth of a second of the machine's time.
HOLD_SCRIPT=${HOLD_SCRIPT/sleep 0.1/sleep 0.5}

# guests_up [OPTION...]: also puts tests/vm/memory.c into /home.
guests_up() {
    lab_up --vm "$@"
    gcc -O2 -o "$HOTGRES_LAB/home/memory" "$CHECKOUT/tests/vm/memory.c"
    on ctl chmod u+s /home/memory
}

# field DEVICE NAME: of what "hotgres show" knows.
field() {
    devices ".devices[] | select(.name == \"$1\").$2"
}

# wait_state DEVICE STATE
wait_state() {
    wait_for prints "$2" field "$1" state
}

# reason_has DEVICE TEXT
reason_has() {
    assert_contains "$(field "$1" reason)" "$2"
}

# Makes these the only devices that jobs can get.
only() {
    local device
    for device in $(devices '.devices[].name'); do
        if [[ " $* " == *" $device "* ]]; then
            as root hotgres resume "$device"
        else
            as root hotgres drain "$device" --reason=test
        fi
    done >/dev/null
}

# in_background USER HOST COMMAND: prints the id of a process outside any job.
in_background() {
    as "$1" --on "$2" sh -c ": >/tmp/\$\$.log
        setsid $3 </dev/null >/tmp/\$\$.log 2>&1 &
        ln -f /tmp/\$\$.log /tmp/\$!.out; echo \$!"
}

# Spares the test the minutes that Slurm takes to notice.
crash() {
    lab kill guest "$1"
    as root scontrol update NodeName="$1" State=DOWN Reason=crashed
}

revive() {
    lab start guest "$1"
    wait_for prints idle as root sinfo --noheader --nodes="$1" --format=%T
}

# kernel_said HOST PATTERN
kernel_said() {
    on "$1" dmesg | grep -Eq -- "$2"
}

# drain_reason NODE: Slurm's.
drain_reason() {
    as root sinfo --noheader --nodes="$1" --format='%T %E'
}

node_drains() {
    local reason
    reason=$(drain_reason "$1")
    assert_contains "$reason" drain && assert_contains "$reason" "$2"
}

# stand_in HOST PARAMETER VALUE: see contrib/lab/vm/stand_in.c.
stand_in() {
    on "$1" sh -c "echo $3 >/sys/module/stand_in/parameters/$2"
}

# After a failure the lab is in no known state, and each wait would run out.
setup() {
    [[ ! -e $BATS_FILE_TMPDIR/failed ]] || skip 'an earlier test has failed'
}

teardown() {
    [[ ${BATS_TEST_COMPLETED:-} ]] || : >"$BATS_FILE_TMPDIR/failed"
    lab_teardown
}
