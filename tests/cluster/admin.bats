#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# An administrator's day, and a user's "why". The tests share a lab, and each
# leaves the pool idle. Its enclosures hold gpu0-1 and gpu2-3.

load helpers
load jobs

setup_file() {
    lab_up --nodes 2 --pool a100:4 \
        --slurm-conf SchedulerParameters=bf_interval=1,sched_interval=1
}

# ask USER FILTER COMMAND...: jq on what hotgres prints with --json.
ask() {
    local answer
    answer=$(as "$1" hotgres --json "${@:3}") && jq -cr "$2" <<<"$answer"
}

names() {
    ask bob '[.devices[].name] | join(" ")' list "$@"
}

says() {
    run -0 as carol hotgres "${@:2}"
    assert_contains "$(tr -s ' \n' ' ' <<<"$output")" "$1"
}

# fails STATUS MESSAGE COMMAND...
fails() {
    run "-$1" as carol hotgres "${@:3}"
    assert_contains "$output" "$2"
}

@test "why names the holder and the start, and the views agree" {
    big=$(hold alice -w n1 --gres=gpu:3 --time=10 --account=physics)
    wait_started "$big"
    next=$(submit bob --gres=gpu:a100:4 --time=5 --wrap true)
    wait_for prints true ask bob '.start == .holders[0].end' why "$next"
    small=$(submit bob -N1 --gpus=1 --time=60 --wrap true)
    held=$(submit bob --hold --gres=gpu:1 --wrap true)

    prints devices ask bob .cause why "$next"
    says "It needs 4 of the pool's 4 a100 devices: 1 idle, 3 in jobs" why "$next"
    assert_contains "$(xargs <<<"${lines[-1]}")" "$big alice n1 gpu[0-2] 20"
    assert_contains "$output" 'Slurm expects it to start by 20'
    prints "queue $next" ask bob '"\(.cause) \(.ahead[0].job)"' why "$small"
    prints 'slurm JobHeldUser' ask bob '"\(.cause) \(.reason)"' why "$held"
    says 'It waits for nothing, and has gpu[0-2].' why "$big"
    fails 1 'Slurm shows no job 999' why 999
    fits why why "$next"

    prints 'gpu0 gpu1 gpu2' names -w 'n[1-2]' -u alice -j "$big" -T A100
    prints 'gpu3' names -t free,failed
    prints '' names -u bob
    says 'NAME USERS gpu2 alice gpu3 -' list -o name,users -e U000002

    wait_for prints '[["a100",1,4],[null,1,1]]' ask bob \
        '[.waiting[] | [.type, .jobs, .devices]]' info
    says "n1 ### 3 busy gpu[0-2] $big alice" top
    [[ $output != *$'\e'* ]]
    run -0 as bob env TERM=xterm script -qec 'hotgres top -n 2 -d 0.1' /dev/null
    [[ $output == *$'\e[H'*'3 busy'*$'\e[H'*'3 busy'* ]]
    says "gpu2 a100 busy n1 $big" topology
    says '"node n1" -- "device gpu2" [style=bold];' topology --dot
    fits top top
    fits topology topology
    wait_for prints true ask bob '.shares[0].seconds >= 3' usage -u alice

    as root scancel "$next" "$small" "$held"
    finish "$big"
    wait_pool_idle
    wait_for prints "attached leased released" ask bob \
        '[.events[] | select(.device == "gpu0").action] | join(" ")' history "$big"
    prints '["physics",1,true]' ask bob \
        '.shares[] | [.account, .jobs, .seconds >= 3]' usage -u alice -S now-1hour
    prints '[]' ask bob .shares usage -E now-1hour
    says '- physics a100 1' usage --by=account -A physics
    fits history history
    fits usage usage
}

@test "an array's tasks go by their own ids" {
    array=$(hold alice --gres=gpu:2 --array=1-2)
    first=$((array + 1))
    wait_started "$first"
    wait_started "$array"
    says "Job ${array}_2 is RUNNING" why "$array"
    prints "$first ${array}_1" ask bob '"\(.job) \(.id)"' why "${array}_1"
    prints "[$first,$first]" ask bob '[.devices[].jobs[]]' list -j "${array}_1"
    prints 'gpu0 gpu1 gpu2 gpu3' names -j "${array}_[1-2]"
    prints "[$first]" ask bob '[.events[].job] | unique' history "${array}_1"
    fails 1 "Slurm shows no job ${array}_3" history "${array}_3"
    fails 1 'Slurm shows no job 999_1' list -j 999_1
    next=$(submit bob --gres=gpu:1 --wrap true)
    wait_blocked "$next"
    says "${array}_1 alice" why "$next"
    fits why why "$next"
    release "$first" "$array"
    wait_for queue_is_empty
    wait_pool_idle
}

@test "a pinned device serves its own node, and no job starts without it" {
    as carol hotgres move gpu3 n1
    says 'would pin gpu3 to n2 would unplug gpu3 from n1 would plug gpu3 into n2' \
        pin --dry-run gpu3 n2
    prints '["n1",null]' ask bob '.device | [.host, .pin]' show gpu3
    says 'gpu3 is warm on n2, pinned to n2' pin gpu3 n2 -r trial
    fails 1 'it is pinned' move gpu3 n1

    waiting=$(submit alice -w n1 --gres=gpu:4 --wrap gpus-open)
    wait_blocked "$waiting"
    prints pins ask alice .cause why "$waiting"
    as alice srun -w n2 --gres=gpu:4 true
    prints PENDING job_state "$waiting"
    as carol hotgres unpin gpu3
    wait_job "$waiting" COMPLETED
    wait_pool_idle
    says 'pinned gpu3 n2 - carol trial' history gpu3
    prints '[]' ask root '[.events[] | select(.action == "aborted")]' history
    assert_no_violation
}

@test "an enclosure is drained, waited for and unplugged" {
    job=$(hold alice -w n1 --gres=gpu:4)
    wait_started "$job"
    says 'would wait for the job that has gpu2 would unplug gpu2 from n1' \
        drain -e U000002 -r PSU --unplug --dry-run
    prints null ask bob .device.reason show gpu2
    fails 1 'the time is up' drain -e U000002 -r PSU --timeout=0:01
    progress=$BATS_TEST_TMPDIR/progress
    as carol hotgres drain -e U000002 -r PSU --unplug >"$progress" 2>&1 &
    wait_for grep -F "0 of 2 done; waiting for gpu[2-3], in job $job" "$progress"
    release "$job"
    wait $!
    prints $'gpu2 is drained\ngpu3 is drained' tail -n 2 "$progress"
    prints 'gpu0 gpu1' wired_to n1
    says 'gpu2 is free gpu3 is free' resume 'gpu[2-3]'
    wait_pool_idle
    assert_no_violation
}

@test "a dry run of several devices agrees with the real change" {
    lab_up --nodes 2 --pool a100:4 --host-limit 2
    as carol hotgres move 'gpu[0-1]' n1
    prints 'gpu0 gpu1 gpu2' ask carol \
        '[.plan[] | select(endswith("room")) | split(" ")[1]] | join(" ")' \
        move --dry-run gpu2,gpu3,gpu0 n1
    says 'would unplug gpu2 from n1, to make room would plug gpu0 into n1' \
        move --dry-run gpu2,gpu3,gpu0 n1
    as carol hotgres move gpu2,gpu3,gpu0 n1
    prints 'gpu0 gpu3' wired_to n1
    fails 1 'cannot pin gpu2 to n2: that node has no room' pin --dry-run 'gpu[0-2]' n2
    fails 1 'cannot pin gpu2 to n2: that node has no room' pin 'gpu[0-2]' n2
}

@test "a device that is gone for good is retired by ignore" {
    lab_up --nodes 1 --pool a100:2
    id=$(ask bob .device.id show gpu1)
    lab fault pull device=gpu1
    wait_for prints gpu1 names -t failed
    sed -i "/^\[fabric /a ignore = $id" "$HOTGRES_LAB/etc/hotgres/hotgres.conf"
    on ctl kill -HUP "$(lab pid broker)"
    wait_for prints gpu0 names
}

@test "a slip gets a suggestion, and changes nothing" {
    fails 2 'did you mean history?' histroy
    fails 1 'there is no device gup1; did you mean gpu1?' drain gpu0,gup1 -r x
    prints '' names -t drained
    fails 1 'did you mean n1?' move gpu0 m1
    fails 1 'did you mean a100?' list -T a10
    fails 2 'did you mean busy?' list -t bsy
    fails 2 'did you mean HOST?' list -o name,hots
    fails 2 'is not a list' list -w 'n[2-1]'
    fails 2 'is not a list' list -w 'n[1-99999999]'
    fails 2 'is not a time' history -S soon
    fails 2 'is not a job' why 1,2
    fails 2 'either DEVICES or --enclosure' drain gpu0 -e U000002 -r x
}

@test "ping and why name the part that is down" {
    fits ping ping
    running=$(hold bob -w n1 --gres=gpu:1)
    wait_started "$running"
    lab kill agent n2
    wait_for eval '! as bob hotgres ping'
    run -1 as bob hotgres ping
    assert_contains "$(xargs <<<"$output")" 'agents n1 UP - agents n2 DOWN'
    as bob hotgres ping n1
    lab kill broker
    job=$(submit alice -w n2 --gres=gpu:1 --wrap true)
    wait_for prints broker ask alice .cause why "$job"
    says 'is RUNNING. Its devices cannot be listed: no answer' why "$running"
    fits why why "$running"
}
