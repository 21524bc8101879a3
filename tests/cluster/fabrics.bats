#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# shellcheck disable=SC2016 # the jobs' variables
#
# The main job through each driver, on one cluster that has all their fabrics.
# Each has a type of its own; n1 and n2 are on all, and have ExpEther too.

load helpers
load jobs

setup_file() {
    lab_up --nodes 2 --auth --pool a100:2 \
        --add-fabric redfish:n1,n2:h100:8@redfish \
        --add-fabric liqid:n1,n2:v100:8@liqid \
        --add-fabric cdim:n1,n2:p100:8@cdim \
        --add-fabric script:n1,n2:t4:8@script \
        --hotgres-conf broker.attach_timeout=300 \
        --hotgres-conf "fabric cdim.timeout=300"
}

# main_job FABRIC TYPE
main_job() {
    local all wiring="[.devices[] | select(.fabric == \"$1\").host] | unique"
    all=$(fabric ".devices[] | select(.fabric == \"$1\").uuid" | sort)
    assert_equal "$(as alice srun -w n1 --gres="gpu:$2:8" gpus-open | sort)" "$all"
    prints '["n1"]' fabric "$wiring"
    assert_equal "$(as bob srun -w n2 --gres="gpu:$2:8" gpus-open | sort)" "$all"
    prints '["n2"]' fabric "$wiring"
    wait_pool_idle
    assert_no_violation
}

password() {
    cat "$HOTGRES_LAB/etc/hotgres/fabric.password"
}

@test "GPUs of a fabric without ports are identified before any job" {
    prints '[["cdim",true],["ee",false],["liqid",true],["redfish",true],["script",false]]' \
        devices '[.devices[] | [.fabric, .uuid != null]] | unique'
    prints '[null]' fabric '[.devices[].host] | unique'
    name=$(devices '[.devices[] | select(.fabric == "cdim")][0].name')
    prints "$(fabric ".devices[] | select(.name == \"$name\").uuid")" \
        devices ".devices[] | select(.name == \"$name\").uuid"
    run -0 as alice hotgres history "$name"
    [[ $output =~ attached.*to\ learn\ its\ UUID.*detached.*to\ learn\ its\ UUID ]]
}

# The first transaction is held until the broker has called for all eight, as a
# slow manager would hold it.
@test "the first eight jobs, started together, wait for at most two transactions" {
    lab fault slow-task fabric=cdim
    jobs=()
    for node in n1 n2 n1 n2 n1 n2 n1 n2; do
        jobs+=("$(hold alice -w "$node" --gres=gpu:p100:1)")
    done
    wait_for prints 8 devices '[.devices[] | select(.type == "p100" and .host)] | length'
    lab fault clear
    for job in "${jobs[@]}"; do
        wait_started "$job"
    done
    (($(fabric .transactions) <= 2))
    for job in "${jobs[@]}"; do
        finish "$job"
    done
    wait_pool_idle
    assert_no_violation
}

@test "redfish: eight GPUs come to one node, and then move to another" {
    main_job redfish h100
}

@test "liqid: eight GPUs come to one node, and then move to another" {
    main_job liqid v100
}

@test "cdim: eight GPUs come to one node, and then move to another" {
    main_job cdim p100
}

@test "script: eight GPUs come to one node, and then move to another" {
    main_job script t4
}

@test "one job has GPUs of ExpEther and of Redfish" {
    as alice srun -w n1 --gres=gpu:a100:2,gpu:h100:2 gpus-open >"$BATS_TEST_TMPDIR/open"
    prints '["ee","ee","redfish","redfish"]' fabric \
        "$(jq -R . "$BATS_TEST_TMPDIR/open" | jq -cs .)"' as $open |
            [.devices[] | select(.uuid | IN($open[])).fabric]'
    assert_no_violation
}

@test "replies that make no sense change no lease, and leak no password" {
    job=$(hold alice -w n1 --gres=gpu:h100:1,gpu:v100:1,gpu:p100:1,gpu:t4:1)
    wait_started "$job"
    lab fault missing-fields
    wait_for -t 120 prints false as alice sh -c 'hotgres info --json | jq "any(.fabrics[]; .up)"'
    prints 4 devices "[.devices[] | select(.jobs == [$job] and .state == \"busy\")] | length"
    lab fault clear
    wait_for prints true as alice sh -c 'hotgres info --json | jq "all(.fabrics[]; .up)"'
    finish "$job"
    prints 1 start_count "$job"
    run -1 grep -F "$(password)" "$HOTGRES_LAB/log/broker.log"
}

@test "check --fabric only reads, unless it is asked for a cycle" {
    wait_pool_idle
    for name in ee redfish liqid cdim script; do
        changes=$(fabric '[.attaches, .detaches, .transactions]')
        run -0 on ctl hotgres check --fabric "$name"
        assert_contains "$output" 'each node can take devices'
        prints "$changes" fabric '[.attaches, .detaches, .transactions]'

        attaches=$(fabric .attaches)
        spare=$(devices "[.devices[] | select(.fabric == \"$name\")][0].name")
        run -0 on ctl hotgres check --fabric "$name" --cycle "$spare" --node n2
        [[ $output =~ ok\ +attach.*ok\ +detach && $output != *"$(password)"* ]]
        prints $((attaches + 1)) fabric .attaches
        prints free devices ".devices[] | select(.name == \"$spare\").state"
    done
    assert_no_violation
}

@test "check --fabric names what is wrong, and cycles no device in use" {
    job=$(hold alice -w n1 --gres=gpu:h100:1)
    wait_started "$job"
    busy=$(devices ".devices[] | select(.jobs == [$job]).name")
    run -1 on ctl hotgres check --fabric redfish --cycle "$busy" --node n2
    assert_contains "$output" "$busy is not spare, but busy"
    finish "$job"
    run -1 on ctl hotgres check --fabric liqid --cycle "$busy" --node n2
    assert_contains "$output" 'not one device of this fabric'
    run -2 on ctl hotgres check --fabric none
    run -2 on ctl hotgres check --fabric liqid --cycle "$busy"

    on ctl sh -c 'sed "s,Endpoints/n2,Endpoints/n9,; s/10de:2330/10de:ffff/" \
        /etc/hotgres/hotgres.conf >/tmp/wrong.conf'
    run -1 on ctl hotgres -f /tmp/wrong.conf check --fabric redfish
    assert_contains "$output" 'n2: the fabric has no host of its id'
    assert_contains "$output" "0 of the 8 listed are the pool's"
    run -1 as alice hotgres check --fabric cdim
    assert_contains "$output" 'fabric.password: Permission denied'
}

@test "setup tells the driver from the URL, and drafts its section" {
    draft() {
        on ctl sh -c 'mkdir -p /tmp/site && cd /tmp/site &&
            printf "%s\n" ClusterName=c SlurmctldHost=ctl "NodeName=n[1-2]" >slurm.conf &&
            SLURM_CONF=$PWD/slurm.conf hotgres -f hotgres.conf setup --nodes "n[1-2]" \
            --user hotgres --password-file /etc/hotgres/fabric.password "$@"' - "$@"
    }
    run -0 draft --url http://fabric:30501/redfish/v1 --type h100=10de:2330
    assert_contains "$output" '+ driver = redfish'
    assert_contains "$output" '+ n2 = /redfish/v1/Fabrics/PCIe/Endpoints/n2'
    run -0 draft --url http://fabric:30502/liqid/api/v2 --type v100=10de:1db4
    assert_contains "$output" '+ driver = liqid'
    run -0 draft --url http://fabric:30503/cdim/api/v1 --type x=10de:1234 --device x=gpu18
    assert_contains "$output" $'+ id = gpu18\n+ type = x'
    run -0 draft --command /usr/bin/example-fabric --url http://fabric:30504 --type t4=10de:1eb8
    assert_contains "$output" '+ driver = script'
}

@test "a broker that dies with an edit open and changes waiting loses no job" {
    wait_pool_idle
    names=$(devices '[.devices[] | select(.type == "v100").name] | join(",")')
    as root hotgres drain --unplug --reason=test "$names"
    as root hotgres resume "$names"
    strikes=$(fabric .strikes)
    lab fault slow fabric=liqid call=attach times=1
    first=$(hold alice -w n1 --gres=gpu:v100:2)
    wait_for prints $((strikes + 1)) fabric .strikes
    second=$(hold bob -w n2 --gres=gpu:v100:2)
    wait_for prints 4 devices '[.devices[] | select(.type == "v100" and .host)] | length'
    lab kill broker
    lab kill fabric liqid
    lab start fabric liqid
    lab start broker
    for job in "$first" "$second"; do
        wait_started "$job"
        finish "$job"
    done
    assert_no_violation
}
