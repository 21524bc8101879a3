# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The broker under 1,000 leases a second, with 4,096 hosts and with 400.

declare -A hosts=([large]=$(size 4096 128) [small]=$(size 400 64))
for side in large small; do
    lab $side up --bare --nodes 1
    crowd_start $side "${hosts[$side]}" $((8 * hosts[$side])) 7
    crowd $side control
done
for round in $(seq "$(size 5 1)"); do
    for side in $(in_turn "$round" large small); do
        crowd "$side" lease "$(size 3000 100)"
    done
done
for _ in $(seq "$(size 3 1)"); do
    crowd large flood "$(size 3000 100)"
done
for _ in $(seq "$(size 11 1)"); do
    crowd large hotgres list
    crowd large hotgres list --json
    crowd large hotgres info
done
for _ in $(seq "$(size 5 1)"); do
    crowd large memory
    crowd large restart
done
what="Broker with ${hosts[large]} hosts" small="${hosts[small]} hosts"
row "$what: a grant at 1,000 a second" ms large-grant 'p99 <= 25' "$small" small-grant
row "$what: most leases" /s large-rate 'median >= 1000'
row "$what: CPU time for a lease" us large-cpu 'ratio <= 1.25' "$small" small-cpu
row "$what: peak memory" MB large-memory 'p99 <= 200'
row "$what: listening after SIGKILL" ms large-listening
row "$what: every agent back and a new lease granted" ms large-ready 'median <= 2000'
row "$what: \`hotgres list\`" ms large-list 'median <= 300'
row "$what: \`hotgres list --json\`" ms large-list--json
row "$what: \`hotgres info\`" ms large-info 'median <= 30'
