#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# The GRES tests of Slurm's Python suite, which 22.05 does not have.

load suite

export HOTGRES_TEST_SLURM=24.11

setup_file() {
    python_labs_up
}

@test "test_144_1" { compare own-gres; }
@test "test_144_2" { compare own-gres; }
@test "test_144_3" { compare own-gres; }
@test "test_144_4" { compare own-gres; }
@test "test_144_6" { compare own-gres; }
@test "test_144_7" { compare own-gres; }

@test "the table has every test_144_* of this release" {
    write_table python 'test_144_[0-9]+'
}
