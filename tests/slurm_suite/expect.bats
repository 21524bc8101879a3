#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# tests/run: every-release
#
# All the GPU tests of Slurm's expect suite.

load suite

setup() {
    expect_labs_up 4
}

@test "test1.62" { compare pool; }
@test "test7.17" { compare own-gres; }
@test "test39.1" { compare pool; }
@test "test39.2" { compare pool; }
@test "test39.3" { compare pool; }
@test "test39.4" { compare no-job; }
@test "test39.6" { compare pool; }
@test "test39.7" { compare pool; }
@test "test39.8" { compare pool; }
@test "test39.9" { compare no-job 'NVML must be installed'; }
@test "test39.10" { compare pool; }
@test "test39.11" { compare no-job; }
@test "test39.12" { compare pool 'gpus-per-socket \(2 != 8'; }
@test "test39.13" { compare pool; }
@test "test39.14" { compare no-job 'Test disabled'; }
@test "test39.15" { compare pool; }
@test "test39.16" { compare pool; }
@test "test39.17" { compare pool 'all steps has 2 GPUs'; }
@test "test39.18" { compare own-gres; }
@test "test39.19" { compare pool; }
@test "test39.20" { compare pool; }
@test "test39.21" { compare no-job 'program nvcc'; }
@test "test39.22" { compare pool; }
@test "test39.23" { compare pool; }

# It asks for a GPU per socket with --exclusive, and expects all of the node's.
@test "test39.5 on larger nodes meets the intended difference in --exclusive" {
    side hotgres run_on_side test39.5
    prints 'srun --gpus-per-socket failure (4 < 8)' \
        cat "$RESULTS/test39.5.hotgres.reason"
}

@test "test39.5" {
    expect_labs_up 2
    compare pool
}

@test "the table has every test39.* of this release, 1.62 and 7.17" {
    write_table expect 'test(39\.[0-9]+|1\.62|7\.17)'
}
