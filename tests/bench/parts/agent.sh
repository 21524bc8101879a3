# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# An agent that holds eight warm GPUs, while nothing happens.

lab hotgres up --nodes 1
start_time hotgres alice --gres=gpu:8 >/dev/null
proc=/proc/$(lab hotgres pid agent n1)

# Prints the nanoseconds that its threads have run.
ran() {
    lab hotgres run --on n1 -- sh -c "cat $proc/task/*/schedstat" |
        awk '{ sum += $1 } END { printf "%.0f\n", sum }'
}

seconds=$(size 4 1)
for _ in $(seq "$(size 3 1)"); do
    before=$(ran)
    sleep "$seconds"
    after=$(ran)
    sample cpu awk "BEGIN { print ($after - $before) / $seconds / 1e7 }"
    # shellcheck disable=SC2016 # for awk
    sample memory lab hotgres run --on n1 -- \
        awk '/^VmRSS/ { print $2 * 1024 / 1e6 }' "$proc/status"
done
row 'Idle agent, resident memory' MB memory 'median <= 10'
row 'Idle agent, share of a core' % cpu 'median <= 0.1'
