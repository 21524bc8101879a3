#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# The workloads at larger sizes, with PoCL behind the lab's GPUs.

load helpers

setup_file() {
    pmix_lab_up --nodes 2 --pool a100:4
}

# passes NODES WORD...: with two GPUs on each node.
passes() {
    local report
    report=$(COMMAND_TIMEOUT=1800 as alice srun --nodes="$1" --gres=gpu:2 \
        --mpi=pmix hotgres-workload "${@:2}" --json)
    echo "# $report" >&3
    jq -e ".validation == \"passed\" and .devices == 2 * $1" <<<"$report"
}

@test "bfs validates at scale 18 on one node" {
    passes 1 bfs --scale 18
}

@test "bfs validates at scale 18 on two nodes" {
    passes 2 bfs --scale 18
}

@test "nbody agrees with the CPU on two nodes" {
    passes 2 nbody --bodies 8192 --steps 4
}
