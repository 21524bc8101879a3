#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
# shellcheck disable=SC2016 # the jobs' variables
#
# Confinement by cgroup v2, which the build machine may not have.

load guests

setup_file() {
    guests_up --nodes 1 --slots 16 --pool a100:16
    prints cgroup2fs on n1 stat -fc %T /sys/fs/cgroup
}

@test "a job cannot open what comes later, even for the same user" {
    first=$(submit alice --gres=gpu:3 --wrap "$HOLD_SCRIPT; gpus-open | sort | xargs")
    wait_started "$first"
    prints 3 fabric .attaches
    second=$(hold alice --gres=gpu:13)
    wait_started "$second"
    # File modes let alice open all 16, so only cgroups keep her jobs apart.
    prints 16 as alice --on n1 sh -c 'gpus-open | wc -l'
    read -ra own <<<"$(gpus_of "$first")"
    read -ra others <<<"$(gpus_of "$second")"
    assert_equal "${#own[@]} ${#others[@]}" '3 13'
    assert_equal "$(printf '%s\n' "${own[@]}" "${others[@]}" | sort -u | wc -l)" 16
    prints "${own[*]}" as alice srun --jobid "$first" --overlap \
        sh -c 'gpus-open | sort | xargs'
    prints '' as alice srun gpus-open
    prints '' as root srun gpus-open
    finish "$first"
    prints "${own[*]}" job_output alice "$first"
    finish "$second"
}

@test "a job has all 16 slots, and a step or a task only its own" {
    job=$(hold bob --gres=gpu:16 -n 2)
    wait_started "$job"
    assert_equal "$(gpus_of "$job" | wc -w)" 16
    step=(as bob srun --jobid "$job" --overlap)
    prints 5 "${step[@]}" -n 1 --gres=gpu:5 sh -c 'gpus-open | wc -l'
    prints '' "${step[@]}" -n 1 --gres=none gpus-open
    finish "$job"
    tasks=$(as bob srun -Q -n 2 --gpus-per-task=1 gpus-open)
    assert_equal "$(wc -l <<<"$tasks") $(sort -u <<<"$tasks" | wc -l)" '2 2'
    wait_pool_idle
    prints '' as bob --on n1 gpus-open
}

@test "no task runs where the kernel refuses the filter" {
    gcc -shared -fPIC -o "$HOTGRES_LAB/home/no-bpf.so" "$BATS_TEST_DIRNAME/no-bpf.c"
    on n1 sh -c 'echo /home/no-bpf.so >/etc/ld.so.preload'
    for gres in gpu:1 none; do
        as root scontrol update NodeName=n1 State=RESUME 2>/dev/null || true
        run ! as alice srun --gres="$gres" touch ran
        [ ! -e "$HOTGRES_LAB/home/alice/ran" ]
    done
    wait_for log_has slurmd-n1 'device filter.*Operation not permitted'
    on n1 rm /etc/ld.so.preload
}
