#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# A clone, built and installed inside a clean Debian by the manual.

load ../cluster/helpers
load ../cluster/manual
load root

@test "configure refuses an old GCC, and one that brings its own libraries" {
    cd "$BATS_TEST_TMPDIR"
    run -1 "$CHECKOUT/configure" CC=/usr/bin/gcc
    assert_contains "$output" 'needs GCC 16 or later'
    run -1 "$CHECKOUT/configure" CC='gcc -Wl,-rpath,/home/alice/lib'
    assert_contains "$output" 'load libraries from /home/alice/lib'
    ln -s / root
    run -1 "$CHECKOUT/configure" CC="gcc --sysroot=$PWD/root"
    assert_contains "$output" 'has a sysroot of its own'
}

@test "make install, set-up and a pooled job" {
    prepare_clone_and_root
    # What any real host has. Slurm's source need not be fetched twice.
    in_root "$CLONE" 'apt-get install -y --no-install-recommends systemd'
    cp -al /usr/src/slurm-* "$ROOT/usr/src" || cp -a /usr/src/slurm-* "$ROOT/usr/src"
    in_root "$CLONE" "$(commands 'Or install from source')"
    rm -rf "$CLONE"
    run -0 in_root "$CHECKOUT/docs" 'systemd-analyze verify --man=no hotgres-{broker,agent}.service'
    assert_equal "$output" ''
    stock_lab_up --root "$ROOT"
    follow install 'Set up'
    prints /usr/local/bin/hotgres as alice sh -c 'command -v hotgres'
    prints 8 as alice srun --quiet --gres=gpu:8 sh -c 'gpus-open | wc -l'
}
