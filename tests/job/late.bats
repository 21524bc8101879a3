#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# Ranks that meet through PMIx while slurmd is slow to pass their messages on.

load ../cluster/helpers

@test "a step survives ranks that exit as soon as they have the map" {
    HOTGRES_TEST_LAG=slurmd pmix_lab_up --nodes 4
    for step in {1..60}; do
        as alice srun --quiet --mpi=pmix --nodes=$((2 + step % 3)) hotgres map
    done
}
