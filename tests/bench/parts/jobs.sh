# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Many short GPU jobs, against stock Slurm with as many GPUs and an Epilog.

lab hotgres up --pool a100:32
lab stock up --stock --slurm-conf Epilog=/bin/true
count=$(size 300 5)
for round in $(seq "$(size 5 1)"); do
    for side in $(in_turn "$round" hotgres stock); do
        sample "$side" lab "$side" run --user alice -- "$INSIDE/short-jobs" "$count"
    done
done
row "$count short GPU jobs" jobs/s hotgres 'ratio >= 0.95' \
    'stock with an Epilog' stock
