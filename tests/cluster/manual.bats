#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# The manual's examples, taken from its pages. The tests share a lab, which the
# installation's own commands set up. tests/install has the packages.

load helpers
load manual

setup_file() {
    stock_lab_up
    follow install 'Set up'
}

@test "after the manual's set-up, a job has exactly its pool GPUs" {
    run -0 as alice srun --quiet --gres=gpu:2 gpus-open
    assert_equal "${#lines[@]}" 2
    prints '' as alice srun --quiet --nodes=2 gpus-open
    assert_no_violation
}

@test "the configuration page's files pass check" {
    mkdir "$HOTGRES_LAB/home/page"
    for file in {hotgres,slurm,gres,cgroup,plugstack}.conf; do
        listing configuration "$file" >"$HOTGRES_LAB/home/page/$file"
        chmod -R a+rX "$HOTGRES_LAB/home/page"
    done
    sed -i "s/x86_64/$(uname -m)/" "$HOTGRES_LAB/home/page/slurm.conf"
    as alice env SLURM_CONF=/home/page/slurm.conf hotgres -f /home/page/hotgres.conf check
}

@test "the users' guide's examples run" {
    follow slurm
}

@test "the troubleshooting page's examples run" {
    follow troubleshooting
}

@test "the configuration page's examples run" {
    follow configuration
    as alice hotgres check
}

@test "the operations page's examples run" {
    follow operations
    assert_no_violation
}
