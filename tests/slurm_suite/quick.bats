#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
#
# The tests of expect.bats that use the pool and take a few seconds at most.
# test39.23 is left out: it can miss a line of one task's output when another
# task's follows in the same read, also on stock Slurm.

load suite

setup_file() {
    expect_labs_up 4
}

@test "test1.62" { compare pool; }
@test "test39.1" { compare pool; }
@test "test39.2" { compare pool; }
@test "test39.3" { compare pool; }
@test "test39.6" { compare pool; }
@test "test39.7" { compare pool; }
@test "test39.8" { compare pool; }
@test "test39.10" { compare pool; }
@test "test39.15" { compare pool; }
@test "test39.16" { compare pool; }
@test "test39.22" { compare pool; }
