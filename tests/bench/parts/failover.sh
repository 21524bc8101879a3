# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# From a fault of the acting broker until a job that is submitted just then has
# run on GPUs from another node.

listens() {
    [[ $(lab pair run --on "$1" -- ss -Hltn sport 6830) ]]
}

# fail_over kill|pause HOST NODE
fail_over() {
    local began=${EPOCHREALTIME/./}
    lab pair "$1" broker "$2"
    lab pair run --user alice -- timeout 60 srun -Q -w "$3" --gres=gpu:8 true
    echo $(((${EPOCHREALTIME/./} - began) / 1000))
}

lab pair up --standby --pool a100:8
hosts=(ctl ctl2) acts=0
for fault in kill:start:killed pause:resume:paused; do
    IFS=: read -r strike cure word <<<"$fault"
    for _ in $(seq "$(size 10 1)"); do
        await listens "${hosts[acts]}"
        sample "$word" fail_over "$strike" "${hosts[acts]}" n$((acts + 1))
        lab pair "$cure" broker "${hosts[acts]}"
        acts=$((1 - acts))
    done
    row "Failover from a $word broker, to a job's end" ms "$word" 'p99 <= 5000'
done
