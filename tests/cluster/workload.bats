#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# hotgres-workload as Slurm jobs, with PoCL behind the lab's GPUs.

load helpers

setup_file() {
    pmix_lab_up --nodes 2 --pool a100:4
}

# workload 'SRUN-OPTIONS' WORD...
workload() {
    # shellcheck disable=SC2086 # several options
    COMMAND_TIMEOUT=600 as alice srun $1 hotgres-workload "${@:2}"
}

# holds FILTER: for the JSON of the last run.
holds() {
    jq -e "$1" <<<"$output"
}

@test "nbody agrees with the CPU on 1, 2 and 3 devices" {
    run -0 --separate-stderr workload --gres=gpu:3 nbody --bodies 500 --json
    holds '.validation == "passed" and .deviation > 0 and .deviation < 0.001'
    holds '.device | startswith("Portable Computing Language")'
    holds '[.runs[] | "\(.systems) \(.devices)"] == ["independent 1",
        "independent 2", "independent 3", "coupled 1", "coupled 2", "coupled 3"]'
    holds '.runs[5].speedup / (.runs[3].seconds / .runs[5].seconds) - 1 |
        fabs < 1e-6'
}

@test "bfs finds the same components on one device, on three and on two nodes" {
    local edges='[.min_nedge, .mean_nedge, .max_nedge]' alone
    run -0 --separate-stderr workload --gres=gpu:1 bfs --scale 10 --json
    holds '.NBFS == 64 and .validation == "passed" and .max_nedge > 16000'
    holds '.communication_share > 0 and .communication_share < 1'
    alone=$(jq -c "$edges" <<<"$output")
    run -0 --separate-stderr workload --gres=gpu:3 bfs --scale 10 --json
    holds ".devices == 3 and $edges == $alone"
    run -0 --separate-stderr workload '-N2 -n3 --gres=gpu:2 --mpi=pmix' \
        bfs --scale 10 --json
    holds ".devices == 4 and .ranks == 3 and .transport == \"tcp\" and
        $edges == $alone"
}

@test "a graph may be smaller than its devices" {
    run -0 workload --gres=gpu:2 bfs --scale 2
    assert_contains "$output" $'\nvalidation: passed'
}

@test "a device that gives a wrong answer fails the run" {
    run -1 workload '--gres=gpu:2 --export=ALL,LAB_OPENCL=skip-pull' \
        bfs --scale 10
    assert_contains "$output" 'is wrong: it has only one of the neighbours'
    [[ $output != *TEPS* ]]
    run -1 workload '--gres=gpu:1 --export=ALL,LAB_OPENCL=flip-read' \
        nbody --bodies 500
    assert_contains "$output" 'device 0 disagrees with the CPU'
}

@test "selftest runs a workload across its nodes" {
    COMMAND_TIMEOUT=600 run -1 as alice hotgres selftest n1,n2 \
        --workload 'nbody --bodies 500' --workload 'bfs --scale 0'
    assert_contains "$output" 'nbody --bodies 500 passed: 2 of Portable'
    assert_contains "$output" '  coupled on 2: '
    assert_contains "$output" '--scale takes 1 to 40'
    assert_contains "$output" '1 of 2 workloads failed'
}

@test "what cannot run is refused with the cause" {
    run -1 workload --gres=none bfs
    assert_contains "$output" 'OpenCL shows no GPU'
    run -1 workload '-N2 --gres=gpu:1 --mpi=none' bfs
    assert_contains "$output" '--mpi=pmix'
    run ! workload '-N1 -n2 --gres=gpu:1 --mpi=pmix' bfs --scale 4
    assert_contains "$output" 'rank 1 has no GPU of its own'
    run -2 as alice hotgres-workload bfs --scale 40
    assert_contains "$output" 'GB of memory'
    run -2 as alice hotgres-workload nbody --bodies 1
    assert_contains "$output" '--bodies takes 2 to'
}

@test "a size past the limit of the job's cgroup is refused" {
    run -2 on n1 unshare --mount sh -ec 'mount -t tmpfs none /sys/fs/cgroup
        mount -t tmpfs none /proc && mkdir /proc/self
        echo 0::/ >/proc/self/cgroup
        echo 100000000 >/sys/fs/cgroup/memory.max
        hotgres-workload bfs --scale 20'
    assert_contains "$output" 'needs 0.6 GB of memory, and the job has 0.1 GB on n1'
}
