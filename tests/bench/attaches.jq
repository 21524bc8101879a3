# SPDX-License-Identifier: GPL-2.0-or-later
#
# Reads `hotgres history --json` of jobs on one node each, and counts the GPUs
# that went to another node than their last job's, by cause:
#   first      no job had used the GPU
#   scattered  no node had as many idle GPUs as the job needed
#   elsewhere  the job did not start on the node that had the most

def most_idle:
    [.last[] | select(.idle).node] | group_by(.) | map(length) | max // 0;

def start($leases):
    .last as $last
    | ($leases | map(select($last[.device] == null)) | length) as $first
    | ($leases | map(select($last[.device].node != .node)) | length - $first) as $moved
    | ([([($leases | length) - $first - most_idle, 0] | max), $moved] | min) as $short
    | .first += $first | .scattered += $short | .elsewhere += $moved - $short;

(.events | map(select(.action == "leased")) | group_by(.job)
    | INDEX(.[0].job)) as $jobs
| reduce (.events[] | select(.action | IN("leased", "released"))) as $event (
    {first: 0, scattered: 0, elsewhere: 0, last: {}};
    if $event == $jobs[$event.job | tostring][0]
    then start($jobs[$event.job | tostring]) else . end
    | .last[$event.device] = {node: $event.node, idle: ($event.action == "released")})
| .first, .scattered, .elsewhere
