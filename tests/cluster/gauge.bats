#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# hotgres bench, with PoCL behind the lab's GPUs. What PoCL measures depends on
# the machine's load, so only made-up histories decide a verdict here.

load helpers

setup_file() {
    lab_up --nodes 2 --pool a100:2,h100:1
}

# bench FAULTS WORD...: as carol, an administrator.
bench() {
    COMMAND_TIMEOUT=600 as carol env LAB_OPENCL="$1" hotgres bench \
        --wait=300 "${@:2}"
}

# shown DEVICE FILTER
shown() {
    as alice hotgres show "$1" --json | jq -cr ".device | $2"
}

# claim USER DEVICE RATE: says that the device has this rate everywhere.
claim() {
    as "$1" /mnt/checkout/tests/cluster/speak sealed "$(shown "$2" "{
        op: \"bench\", device: .name, uuid, by: \"a test\", figures: {
        gflops: $3, mem_gbs: $3, h2d_gbs: $3, d2h_gbs: $3,
        h2d_us: 1e9, d2h_us: 1e9}}")"
}

@test "bench measures the idle GPUs, and jobs can ask for the figures" {
    local job
    job=$(submit bob --gres=gpu:1 --gpu-require="name == 'gpu0'" \
        --wrap 'sleep 900')
    wait_for prints busy shown gpu0 .state
    run --separate-stderr bench '' --json
    jq -e '[.devices[] | .result] == ["skipped", "ok", "ok"]' <<<"$output"
    echo "$output" >"$BATS_TEST_TMPDIR/output"
    /usr/bin/jsonschema --base-uri "file://$CHECKOUT/schema/cli/" \
        -i "$BATS_TEST_TMPDIR/output" "$CHECKOUT/schema/cli/bench.json"
    as bob scancel "$job"

    prints null shown gpu0 .bench
    prints "$(jq '.devices[1].h2d_gbs' <<<"$output")" \
        shown gpu1 .bench.figures.h2d_gbs
    fits device show gpu1
    assert_contains "$(as alice hotgres show gpu1)" \
        'by Portable Computing Language'
    prints "$(shown gpu1 .uuid)" as alice srun --gres=gpu:a100:1 \
        --gpu-require='gflops > 0 and h2d_us > 0' printenv HOTGRES_GPUS
}

@test "a GPU far below its history is flagged everywhere, until that is reset" {
    claim carol gpu2 1000000
    run -1 bench no-uuid gpu2 -w n2
    assert_contains "$output" degraded
    prints n2 shown gpu2 .host
    assert_contains "$(as alice hotgres list)" 'and its best is 1e+06'
    assert_contains "$(as root hotgres check)" 'the benchmark found 1 degraded'
    assert_contains "$(on ctl curl -s http://127.0.0.1:6831/metrics)" \
        'hotgres_device_degraded{device="gpu2",type="h100"} 1'
    bench no-address gpu2 --afresh
    prints null shown gpu2 .reason
}

@test "a user cannot record figures" {
    local before
    before=$(shown gpu1 .bench)
    assert_contains "$(claim alice gpu1 1000)" 'permission denied'
    run -1 as alice hotgres bench gpu1
    assert_contains "$output" 'permission denied'
    COMMAND_TIMEOUT=600 as alice hotgres bench gpu1 --no-record --wait=300
    prints "$before" shown gpu1 .bench
}

@test "nothing is recorded unless OpenCL's device is the job's GPU" {
    run -1 bench no-uuid,no-address gpu0
    assert_contains "$output" "no OpenCL device is $(shown gpu0 .uuid)"
    run -1 bench cpu gpu0
    assert_contains "$output" 'found: the CPU Portable Computing Language'
    prints null shown gpu0 .bench
}

@test "a wrong result gives no figures, and flags the GPU" {
    local fault
    for fault in 'flip-read:copying from the device: 1 of' \
        'short-write:copying to the device' 'skip-copy:copying within' \
        'skip-churn:computing'; do
        run -1 bench "${fault%%:*}" gpu0
        assert_contains "$(shown gpu0 .reason)" "${fault#*:}"
        prints null shown gpu0 .bench.figures
    done
}
