# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Eight unplugged GPUs through each driver, on a fabric that takes 300 ms: for
# one job, and for eight jobs that start together on four nodes.

# time_unplugged LAB SRUN-OPTION...
time_unplugged() {
    local before
    if [[ $1 == stock ]]; then
        start_time stock alice "${@:2}"
        return
    fi
    lab "$1" run -- sh -ec 'hotgres drain --unplug --reason=benchmark "gpu[0-7]"
        hotgres resume "gpu[0-7]"' &>"$WORK/unplug" || die "$(<"$WORK/unplug")"
    before=$(attaches "$1")
    start_time "$1" alice "${@:2}"
    expect_attaches "$1" $((before + 8))
}

lab stock up --stock
for api in $(size 'expether redfish redfish-patch-links liqid cdim script' cdim); do
    lab "$api" up --fabric "$api" --attach-ms 300
    for round in $(seq "$(size 7 1)"); do
        for side in $(in_turn "$round" "$api" stock); do
            sample "one-$api-$side" time_unplugged "$side" --gres=gpu:8
            sample "eight-$api-$side" time_unplugged "$side" --copies 8 \
                --gres=gpu:1 --cpus-per-task=4
        done
    done
    lab "$api" down
    row "$api: a job with 8 GPUs" ms "one-$api-$api" excess stock "one-$api-stock"
    row "$api: 8 jobs together" ms "eight-$api-$api" excess stock "eight-$api-stock"
done
