# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A start on GPUs that are plugged in already, against stock Slurm.

lab hotgres up --pool a100:8
lab stock up --stock
start_time hotgres alice --gres=gpu:8 >/dev/null
users=(bob alice)
for gpus in 1 8; do
    for change in 0 1; do
        for round in $(seq "$(size 100 2)"); do
            for side in $(in_turn "$round" hotgres stock); do
                sample "$side-$gpus-$change" start_time "$side" \
                    "${users[change ? (round + 1) % 2 : 1]}" --gres=gpu:$gpus
            done
        done
        what="Warm start, $gpus GPU"
        ((gpus == 1)) || what+=s
        ((change == 0)) || what+=', another user'
        row "$what" ms "hotgres-$gpus-$change" 'ratio <= 1.15' \
            stock "stock-$gpus-$change"
    done
done
expect_attaches hotgres 8
