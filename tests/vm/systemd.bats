#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# Both daemons as the installed units run them, sandboxes included. The broker
# moves into n1, where systemd is, and ctl passes its port on.

load guests

setup_file() {
    guests_up --systemd --nodes 2 --pool a100:2 --driver nvidia --package socat
    lab kill broker
    in_background root ctl 'socat TCP-LISTEN:6830,reuseaddr,fork TCP:n1:6830'
    on n1 systemctl start hotgres-broker
    for node in n1 n2; do
        lab kill agent "$node"
        on "$node" systemctl start hotgres-agent
    done
}

# property NODE UNIT NAME
property() {
    on "$1" systemctl show --value --property="$3" "hotgres-$2"
}

all_gpus() {
    fabric '.devices[].uuid' | sort
}

@test "GPUs come to a node, are cleared for another user, and move on" {
    for turn in alice:n1 bob:n1 alice:n2; do
        assert_equal "$(as "${turn%:*}" srun -Q -w "${turn#*:}" --gres=gpu:2 gpus-open | sort)" \
            "$(all_gpus)"
    done
    wait_pool_idle
    prints '' as alice --on n2 gpus-open
    assert_no_violation
    for unit in broker agent; do
        on n1 grep -q '^Seccomp:.2' "/proc/$(property n1 "$unit" MainPID)/status"
    done
}

@test "the agent sees a holder outside its sandbox" {
    as alice srun -Q -w n2 --gres=gpu:2 true
    wait_pool_idle
    holder=$(in_background root n2 "sh -c 'exec sleep 1000 </dev/nvidia0 3</dev/nvidia1'")
    wait_for on n2 test -e "/proc/$holder/fd/3"
    run -1 as root hotgres move gpu0 n1
    assert_contains "$output" "process $holder "
    on n2 kill "$holder"
    wait_for as root hotgres move gpu0 n1
}

@test "a reload, a restart and a crash of each leave a job alone" {
    job=$(hold alice -w n1 --gres=gpu:2)
    wait_started "$job"
    for unit in broker agent; do
        on n1 systemctl reload "hotgres-$unit"
        on n1 systemctl restart "hotgres-$unit"
        on n1 systemctl kill --signal=KILL "hotgres-$unit"
        wait_for prints 1 property n1 "$unit" NRestarts
        wait_for prints running property n1 "$unit" SubState
    done
    assert_equal "$(gpus_of "$job" | xargs -n 1 | sort)" "$(all_gpus)"
    finish "$job"
    prints 1 start_count "$job"
    wait_pool_idle
    assert_no_violation
}

@test "a stop is clean, and keeps the guard for steps" {
    on n1 systemctl stop hotgres-agent hotgres-broker
    prints success property n1 agent Result
    prints success property n1 broker Result
    prints '' as alice srun -Q -w n1 gpus-open
}
