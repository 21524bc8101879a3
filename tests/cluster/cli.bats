#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
#
# The hotgres command, against a real broker. The tests share a lab.

load helpers
load jobs

setup_file() {
    # In one enclosure, the first job gets gpu0.
    lab_up --nodes 2 --pool a100:3 --enclosure-size 3
}

@test "any user sees the pool, with each device's host and job" {
    job=$(hold alice -w n2 --gres=gpu:1)
    wait_started "$job"
    run -0 as bob hotgres list
    assert_equal "$(xargs <<<"${lines[0]}")" 'NAME TYPE STATE HOST JOBS REASON'
    assert_equal "$(xargs <<<"${lines[1]}")" "gpu0 a100 busy n2 $job -"
    assert_equal "$(xargs <<<"${lines[3]}")" 'gpu2 a100 free - - -'
    run -0 as bob hotgres show gpu0
    assert_contains "$(xargs <<<"$output")" "UUID $(gpus_of "$job") State busy"
    run -0 as bob hotgres info
    assert_contains "$(xargs <<<"$output")" 'Agents 2 of 2 connected'
    assert_contains "$(xargs <<<"$output")" 'ee gpu a100 3 2 free, 1 busy'
    fits info info
    fits list list
    fits device show gpu0
    run ! fits list info
    run -1 as root hotgres move gpu0 n1
    assert_equal "$output" 'hotgres: cannot move gpu0 to n1: it is busy'
    finish "$job"
    wait_pool_idle
}

@test "a drained device goes to no job until it is resumed" {
    fits change drain gpu2 --reason='fan noise, Lüfter'
    prints 'drained fan noise, Lüfter' devices '.devices[2] | "\(.state) \(.reason)"'
    job=$(submit alice --gres=gpu:3 --wrap true)
    wait_blocked "$job"
    fits change resume gpu2
    wait_job "$job" COMPLETED
    wait_pool_idle
}

@test "move returns once the device is warm on the node" {
    for node in n2 n1; do
        prints "gpu1 is warm on $node" as carol hotgres move gpu1 "$node"
        prints "$node" fabric '.devices[1].host'
    done
    fits change move gpu1 n2
    assert_no_violation
}

@test "only root and the admins change anything" {
    before=$(devices .)
    for command in 'drain gpu0 -r x' 'resume gpu0' 'move gpu1 n1'; do
        read -ra words <<<"$command"
        run -1 as alice hotgres "${words[@]}"
        assert_contains "$output" 'permission denied'
    done
    prints "$before" devices .
}

@test "unknown names fail with 1, and wrong usage with 2" {
    run -1 as root hotgres show gpu9
    assert_equal "$output" 'hotgres: there is no device gpu9'
    run -1 as root hotgres move gpu0 n9
    assert_contains "$output" 'there is no pool node n9'
    run -1 as root sh -c 'hotgres list >/dev/full'
    assert_contains "$output" 'No space left'
    for command in '' lst 'list gpu0' 'show' 'drain gpu0' 'drain gpu0 --reason=' \
        'move gpu0' 'list --wide' $'show \xff'; do
        read -ra words <<<"$command"
        run -2 as root hotgres "${words[@]}"
        assert_contains "$output" --help
    done
}

@test "every command has help with an example, without a configuration" {
    for command in '' info list show why top topology history usage ping \
        drain resume move pin unpin map; do
        run -0 as alice hotgres -f /none $command --help
        grep -A1 -x Examples: <<<"$output" | grep -E "^  (srun .* )?hotgres $command"
    done
    run -0 as alice hotgres --version
    [[ $output =~ ^hotgres\ [0-9]+\.[0-9]+ ]]
}

@test "a reason cannot steer a terminal, and only a terminal gets colour" {
    as root hotgres drain gpu2 --reason=$'a\e[2J\nb\xc2\x9b'
    for command in list 'show gpu2' 'list --json'; do
        read -ra words <<<"$command"
        run -0 as alice hotgres "${words[@]}"
        [[ $output == *'[2J'* && $output != *$'\e'* && $output != *$'\xc2\x9b'* ]]
    done
    run -0 as alice env TERM=xterm script -qec 'hotgres list' /dev/null
    [[ $output == *$'\e[33mdrained'* && $output != *$'\e[2J'* ]]
    run -0 as alice env TERM=xterm NO_COLOR=1 script -qec 'hotgres list' /dev/null
    [[ $output == *drained* && $output != *$'\e'* ]]
    as root hotgres resume gpu2
}

@test "an answer from another account than the broker's is not believed" {
    sed 's/^user = hotgres/user = bob/' "$HOTGRES_LAB/etc/hotgres/hotgres.conf" \
        >"$HOTGRES_LAB/home/other.conf"
    run -3 as alice hotgres -f /home/other.conf list
    assert_contains "$output" 'neither root nor bob'
    [[ $output != *gpu0* ]]
}

@test "a broker that is silent or gone gives 3 after a bounded wait" {
    lab pause broker
    run -3 as alice hotgres info
    assert_contains "$output" 'no answer from the broker at ctl:6830: timed out'
    lab kill broker
    run -3 as alice hotgres list
    assert_contains "$output" 'Connection refused'
    lab start broker
}
