#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
#
# Generated requests go to stock Slurm with local GPUs and to hotgres with a pool
# as large as the slots. HOTGRES_TEST_SEED picks other requests.

load helpers
load pair

SEED=${HOTGRES_TEST_SEED:-1}
COUNT=208
REQUESTS=$BATS_FILE_TMPDIR/requests

# observe FILE: submits its requests, and keeps what came of them in FILE.SIDE.
observe() {
    COMMAND_TIMEOUT=600 as alice /mnt/checkout/tests/cluster/differential/submit \
        <"$1" >"$1.$SIDE"
}

setup_file() {
    on_both side_up --nodes 8 --slots 4 --cores --shards 2 \
        --reach n1,n2,n3,n4,n5,n6 --pool a100:24 \
        --add-fabric far:n7,n8:a100:8,h100:8 \
        --slurm-conf 'PartitionName=one Nodes=n[1-3]' \
        --slurm-conf 'PartitionName=two Nodes=n[4-6]' \
        --slurm-conf 'PartitionName=mixed Nodes=n[7-8]' \
        --slurm-conf EnforcePartLimits=ALL \
        --slurm-conf SchedulerParameters=bf_interval=1,batch_sched_delay=0
    "$BATS_TEST_DIRNAME/differential/generate" "$SEED" "$COUNT" \
        "$(slurm_version)" >"$REQUESTS"
    on_both observe "$REQUESTS"
}

# ids PATTERN: of the requests that match.
ids() {
    grep -E -- "$1" "$REQUESTS" | cut -d'|' -f1
}

# facts FILE ID [KINDS]
facts() {
    sed -En "s/^$2 ((${3:-[a-z]+}) .*)/\1/p" "$1"
}

# same_facts FILE ID...: shows each request that came out differently.
same_facts() {
    local id different
    different=$(diff "$1.stock" "$1.hotgres" | awk '/^[<>]/ { print $2 }' |
        grep -Fx -f <(printf '%s\n' "${@:2}") | sort -u)
    for id in $different; do
        echo "seed $SEED: $(grep "^$id|" "$REQUESTS")"
        diff -U0 --label stock --label hotgres <(facts "$1.stock" "$id") \
            <(facts "$1.hotgres" "$id") | grep -v '^@@' | head -n 20
    done
    [[ ! $different ]]
}

# Counts the requests with such a fact on stock.
count_with() {
    grep -E "^[0-9]+ $1" "$REQUESTS.stock" | cut -d' ' -f1 | uniq | wc -l
}

# gpu_facts FILE ID: Slurm lists each type that a whole node has, with 0 for one
# that the job did not get. That is left out, as are Slurm's words for "none".
gpu_facts() {
    facts "$1" "$2" 'gres|opens|device|variable' |
        sed -E 's/,gpu:\w+:0$|gpu:\w+:0(,|$)//g; s/=\(null\)$/=/'
}

@test "stock answers every request, runs most with GPUs, and refuses some" {
    local family
    run -1 grep 'status hung' "$REQUESTS.stock"
    prints "$COUNT" count_with 'verdict job'
    (($(count_with 'opens .* [1-9] on node') >= COUNT * 2 / 3))
    (($(count_with 'verdict job status [1-9]') >= COUNT / 16))
    (($(count_with 'verdict test using') > 0))
    while read -r family; do
        [[ $family != impossible && $family != test_only ]] || continue
        echo "$family"
        grep -Eq "^($(ids "\|$family\|" | paste -sd'|')) device " "$REQUESTS.stock"
    done < <(cut -d'|' -f3 "$REQUESTS" | sort -u)
}

@test "hotgres gives the same verdicts, GPUs per node and task, and variables" {
    local all
    mapfile -t all < <(grep -v -- --exclusive "$REQUESTS" | cut -d'|' -f1)
    ((${#all[@]} >= 200))
    same_facts "$REQUESTS" "${all[@]}"
}

@test "--exclusive takes whole nodes, but only the pool GPUs that it asks for" {
    local id exclusive slots
    exclusive=$(ids --exclusive)
    [[ $exclusive ]]
    for id in $exclusive; do
        grep "^$id|" "$REQUESTS"
        slots=gpu:a100:4
        ! grep -q "^$id|mixed|" "$REQUESTS" || slots+=,gpu:h100:4
        assert_contains "$(facts "$REQUESTS.stock" "$id" gres)" " GRES=$slots"
        diff <(facts "$REQUESTS.stock" "$id" 'verdict|cpus|memory') \
            <(facts "$REQUESTS.hotgres" "$id" 'verdict|cpus|memory')
        diff <(gpu_facts "$REQUESTS.stock" "$id-shared") \
            <(gpu_facts "$REQUESTS.hotgres" "$id")
    done
}

@test "the pool's devices did the work, without a violation or a drained node" {
    (($(side hotgres fabric .attaches) >= 24))
    side hotgres assert_no_violation
    side hotgres assert_no_drained_node
}

@test "the comparison notices a GPU that a task cannot open" {
    local file=$BATS_TEST_TMPDIR/requests
    echo '1|mixed|gres|srun|-N2 --gres=gpu:a100:4||' >"$file"
    on_both observe "$file"
    same_facts "$file" 1

    side stock on n8 chmod 0 /dev/nvidia2
    side stock observe "$file"
    side stock on n8 chmod 666 /dev/nvidia2
    run -1 same_facts "$file" 1
    assert_contains "$output" '-opens 0.0.1 3 on node 1'
    assert_contains "$output" '+opens 0.0.1 4 on node 1'
}
