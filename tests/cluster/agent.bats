#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# The agent among its real peers, with the simulator playing the kernel.
# shellcheck disable=SC2016 # commands for a shell in the lab
# shellcheck disable=SC2030,SC2031 # each test sets its own job

load helpers

# small_lab [OPTION...]: one GPU, so that no other can stand in for it.
small_lab() {
    lab_up --nodes 2 --slots 2 --pool a100:1 "$@"
}

# gpu_job USER NODE: prints the UUIDs that a job can open.
gpu_job() {
    as "$1" srun --quiet --nodelist="$2" --gres=gpu:1 gpus-open
}

# Starts a job on n1 that runs until ~/stop exists, and then starts a step.
start_long_job() {
    job=$(submit alice --nodelist=n1 --gres=gpu:1 --wrap '
        touch started
        until [ -e stop ]; do sleep 0.1; done
        srun gpus-open')
    wait_for test -e "$HOTGRES_LAB/home/alice/started"
}

uuid() {
    fabric '.devices[0].uuid'
}

shown() {
    as alice hotgres show gpu0 | grep -F -- "$1"
}

descriptors() {
    on n1 ls "/proc/$(lab pid agent n1)/fd" | wc -l
}

@test "a job outlives its agent, and the next agent serves it without the broker" {
    small_lab
    start_long_job
    lab kill broker
    lab kill agent n1
    prints '' as bob --on n1 gpus-open
    lab start agent n1
    as alice touch stop
    wait_job "$job" COMPLETED
    prints "$(uuid)" job_output alice "$job"
    lab start broker
    prints "$(uuid)" gpu_job bob n2
    assert_no_violation
}

@test "a device that comes while the agent is dead reaches its job" {
    small_lab
    lab fault slow call=attach
    job=$(submit alice --nodelist=n1 --gres=gpu:1 --wrap gpus-open)
    wait_for prints attaching devices '.devices[0].state'
    lab kill agent n1
    lab fault clear
    wait_for prints gpu0 wired_to n1
    lab start agent n1
    wait_job "$job" COMPLETED
    prints "$(uuid)" job_output alice "$job"
    assert_no_violation
}

@test "H2: a job waits for a late driver, and a rescan finds a silent device" {
    small_lab
    lab fault late-driver
    job=$(submit alice --nodelist=n1 --gres=gpu:1 --wrap gpus-open)
    wait_for log_has agent-n1 'no driver has taken it'
    lab fault clear
    wait_job "$job" COMPLETED
    prints "$(uuid)" job_output alice "$job"
    lab fault needs-rescan
    prints "$(uuid)" gpu_job alice n2
    assert_no_violation
}

@test "H3: a BAR without an address fails the job, naming window and remedy" {
    small_lab --hotgres-conf broker.attach_timeout=6
    lab fault no-bar
    run ! as alice srun --nodelist=n1 --gres=gpu:1 touch ran
    assert_contains "$output" 'prefetchable memory window of bridge'
    assert_contains "$output" 'hpmmioprefsize='
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
    assert_no_violation
}

@test "H5: a removal that never ends drains the node and frees nothing" {
    small_lab --hotgres-conf broker.detach_timeout=5
    gpu_job alice n1
    lab fault stuck-removal
    submit bob --nodelist=n2 --gres=gpu:1 --wrap 'touch ran'
    wait_for prints drained as root sinfo --noheader --nodes=n1 --format=%T
    wait_for shown 'has not removed it'
    prints gpu0 wired_to n1
    [[ ! -e $HOTGRES_LAB/home/bob/ran ]]
    assert_no_violation
}

@test "H8: a failing nvidia-smi fails the device in place until it is resumed" {
    small_lab
    gpu_job alice n1
    wait_for prints warm devices '.devices[0].state'
    on n1 sh -c 'printf "#!/bin/sh\necho No devices were found; exit 6\n" >"$0"
        chmod +x "$0"' /usr/local/bin/nvidia-smi
    run ! as root hotgres move gpu0 n2
    wait_for prints failed devices '.devices[0].state'
    shown 'No devices were found'
    prints gpu0 wired_to n1
    on n1 rm /usr/local/bin/nvidia-smi
    as root hotgres resume gpu0
    prints "$(uuid)" gpu_job bob n2
    assert_no_violation
    assert_no_drained_node
}

@test "a surprise removal ends its job and no other" {
    lab_up --nodes 1 --slots 2 --pool a100:2
    start_long_job
    victim=$(submit bob --no-requeue --gres=gpu:1 --wrap 'touch started; sleep 600')
    wait_for test -e "$HOTGRES_LAB/home/bob/started"
    name=$(devices ".devices[] | select(.jobs == [$victim]).name")
    lab fault pull "device=$name"
    wait_for prints '' as root squeue --noheader --user=bob
    wait_for log_has agent-n1 'gone without having been ejected'
    as alice touch stop
    wait_job "$job" COMPLETED
    assert_no_drained_node
}

@test "logins cannot open a warm device, even one that was reopened" {
    small_lab
    prints "$(uuid)" gpu_job alice n1
    wait_for prints warm devices '.devices[0].state'
    prints "$(uuid)" on n1 gpus-open
    prints '' as alice --on n1 gpus-open
    on n1 chmod 666 /dev/nvidia0
    wait_for prints 600 on n1 stat --format=%a /dev/nvidia0
    prints '' as bob --on n1 gpus-open
}

@test "a job is told the name of its description for containers" {
    small_lab
    run -0 as alice srun --quiet --gres=gpu:1 --nodelist=n1 sh -c \
        'echo "$HOTGRES_CDI_DEVICE"; cat /var/run/cdi/*.json'
    assert_equal "$(jq -r '.kind + "=" + .devices[0].name' <<<"${lines[1]}")" \
        "${lines[0]}"
    wait_for prints '' on n1 ls /var/run/cdi
}

@test "a user cannot reach the agent, nor start a second" {
    small_lab
    run -7 as alice --on n1 curl --silent --max-time 5 \
        --unix-socket /run/hotgres/agent.sock http://agent/
    run -1 on n1 hotgres-agent -f /etc/hotgres/hotgres.conf
    assert_contains "$output" 'another agent holds'
}

@test "moves leak no descriptor and leave no node" {
    small_lab
    gpu_job alice n1
    gpu_job bob n2
    wait_for prints warm devices '.devices[0].state'
    before=$(descriptors)
    as alice sh -ec 'for i in 1 2 3 4 5 6 7 8; do
        for node in n1 n2; do srun --quiet -w $node --gres=gpu:1 true; done
    done'
    wait_for eval "((\$(descriptors) <= $before))"
    prints 18 fabric .attaches
    run ! on n1 test -e /dev/nvidia0
    assert_no_violation
}
