# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The start of a job that asks for no GPU, against stock Slurm.

lab hotgres up
lab stock up --stock
for round in $(seq "$(size 250 2)"); do
    for side in $(in_turn "$round" hotgres stock); do
        sample "$side" start_time "$side" alice
    done
done
row 'Start of a CPU-only job' ms hotgres 'ratio <= 1.03' stock stock
