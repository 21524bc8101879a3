#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
#
# setup, check, selftest, reloading and completion. The tests share a lab, and
# most work on a copy of its configuration. Each line of "mistakes" has the
# topic that check must name, a file and an edit.

load helpers
load jobs

setup_file() {
    lab_up --nodes 2 --pool a100:2
}

setup() {
    COPY=$HOTGRES_LAB/home/copy
    rm -rf "$COPY"
    cp -a "$HOTGRES_LAB/etc" "$COPY"
}

on_copy() {
    as root env SLURM_CONF=/home/copy/slurm/slurm.conf \
        HOTGRES_CONF=/home/copy/hotgres/hotgres.conf hotgres "$@"
}

# fits SCHEMA TEXT
fits() {
    /usr/bin/jsonschema "$CHECKOUT/schema/cli/$1.json" <<<"$2"
}

# finds TOPIC COMMAND...: check fails, and has an error with a remedy there.
finds() {
    run -1 --separate-stderr "${@:2}" check --json
    jq -e --arg topic "$1" 'any(.findings[];
        .topic == $topic and .level == "error" and .remedy != null)' <<<"$output"
}

@test "check passes a sound site, and asks for no Epilog" {
    wait_for as alice hotgres check
    run -0 as alice --on n1 hotgres check
    assert_contains "$output" 'needs no Prolog or Epilog'
    assert_contains "$output" 'pci=realloc'
}

@test "check names each mistake, and setup mends those that it says it can" {
    while IFS='|' read -r topic file edit; do
        echo "$topic: $edit"
        cp -a "$HOTGRES_LAB"/etc/* "$COPY"
        sed -i -E "$edit" "$COPY/$file"
        finds "$topic" on_copy </dev/null
        if jq -e 'all(.findings[]; .level != "error" or .setup)' <<<"$output"; then
            on_copy setup --write </dev/null
            on_copy check </dev/null
        fi
    done <"$BATS_TEST_DIRNAME/mistakes"
    fits check "$output"
}

@test "check examines the store, on the broker's host alone" {
    conf=/home/copy/hotgres/hotgres.conf
    sed -i '/^state_dir/d; /^\[broker\]/a state_dir = /home/copy/state' "$COPY/hotgres/hotgres.conf"
    finds store on ctl hotgres -f "$conf"
    run as alice --on n1 hotgres -f "$conf" check
    [[ $output == *munged* && $output != *state_dir* ]]
    mkdir "$COPY/state"
    run on ctl hotgres -f "$conf" check
    assert_contains "$output" 'hotgres cannot write in /home/copy/state'
    sed -i '/^\[broker\]/a database_file = /home/copy/state' "$COPY/hotgres/hotgres.conf"
    finds store on ctl hotgres -f "$conf"
    run on ctl hotgres check
    assert_contains "$(tr -s ' ' <<<"$output")" 'ok store /var/lib/hotgres'
}

@test "check names AutoDetect, a missing munged and a missing broker" {
    sed -i 's/AutoDetect=off/AutoDetect=nvml/' "$COPY/slurm/gres.conf"
    sed -i '/^\[broker\]/a port = 1\nmunge_socket = /run/none' "$COPY/hotgres/hotgres.conf"
    for topic in AutoDetect munge broker; do
        finds "$topic" on_copy
    done
}

@test "check names a plugin of another release, and a missing one" {
    # shellcheck disable=SC2016 # for the inner shell
    local swap=(as root unshare --mount sh -c
        'mount --bind "$0" /usr/lib/hotgres/gres_gpu.so && exec hotgres "$@"')
    gcc -shared -o "$COPY/old.so" -x c - <<<'const unsigned plugin_version = 0x150802;'
    finds plugins "${swap[@]}" /home/copy/old.so
    assert_contains "$output" 'was built for Slurm 21.08.2'
    finds plugins "${swap[@]}" /dev/null
}

@test "setup changes nothing unasked, splits node lines, and can be undone" {
    cd "$COPY/slurm"
    rm gres.conf plugstack.conf
    printf '%s\n' '# ours' 'taskplugin = task/affinity # bind' 'Include nodes.conf' >slurm.conf
    printf '%s\n' "NodeName=n[1-4] \\" '  CPUs=8 Gres=gpu:t4:1' >nodes.conf
    cp -a . ../before
    run -0 on_copy setup --json --slots 4
    fits setup "$output"
    diff -r . ../before
    on_copy setup --slots 4 --write
    grep -Fx 'TaskPlugin=task/cgroup,task/affinity # hotgres' slurm.conf
    grep -E '^NodeName=n\[1-2\] +CPUs=8 Gres=gpu:t4:1,gpu:a100:4 ' nodes.conf
    grep -E '^NodeName=n\[3-4\] +CPUs=8 Gres=gpu:t4:1 ' nodes.conf
    prints 'Nothing needs to change.' on_copy setup
    on_copy setup --undo --write
    diff -rN . ../before
}

@test "setup guesses no host, overwrites no hotgres.conf, and names bad input" {
    local fabric=(setup --url http://fabric:30500/eem --type a100=10de:20b0)
    run -2 on_copy "${fabric[@]}"
    assert_contains "$output" 'in this order: 0x020000000001, 0x020000000002'
    run -2 on_copy "${fabric[@]}" --nodes 'n[1-3]'
    assert_contains "$output" 'a hostlist of 2 nodes'
    run -2 on_copy "${fabric[@]}" --host n1=7
    assert_contains "$output" "the fabric's ids are"
    run -1 on_copy "${fabric[@]}" --nodes 'n[1-2]' --write
    assert_contains "$output" 'hotgres.conf exists'
    run -1 on_copy "${fabric[@]}" --host n9=0x020000000001
    assert_contains "$output" 'n9: in hotgres.conf, but not in slurm.conf'
    run -1 on_copy setup --url http://fabric:1/eem
    assert_contains "$output" 'cannot list the fabric'
    diff -r "$HOTGRES_LAB/etc" "$COPY"
}

@test "hotgres.conf gives the same result however it was saved" {
    expected=$(on_copy check --json)
    for edit in 's/$/\r/' '1s/^/\xef\xbb\xbf/' 's/.*/\U&/; /=/s/=.*/\L&/' \
        's/ = /\t=\t/; s/^/\t/' 's/$/  /' ''; do
        printf %s "$(sed "$edit" "$HOTGRES_LAB/etc/hotgres/hotgres.conf")" \
            >"$COPY/hotgres/hotgres.conf"
        prints "$expected" on_copy check --json
    done
}

@test "selftest passes sound nodes, and fails one whose job cannot run" {
    run -0 --separate-stderr as alice hotgres selftest 'n[1-2]' --gpus 2 --json
    fits selftest "$output"
    assert_equal "$(jq -c '.nodes[1].gpus | sort' <<<"$output")" \
        "$(fabric '[.devices[].uuid] | sort')"
    run -1 as alice hotgres selftest n1 --gpus 3
    assert_contains "$output" 'n1 failed: the job with 3 GPUs did not run'
    run -2 as alice hotgres selftest 'n[2-1]'
    # Outside any job, root is not confined, and the probe sees that.
    prints 'hotgres-probe 2 ' on n2 hotgres selftest --in-job n2
}

logged() {
    prints "$2" grep -c "$3" "$HOTGRES_LAB/log/$1.log"
}

hang_up() {
    on ctl kill -HUP "$(lab pid broker)"
    on n1 kill -HUP "$(lab pid agent n1)"
}

@test "a reload disturbs no job, and a failed one keeps the old configuration" {
    local conf=$HOTGRES_LAB/etc/hotgres/hotgres.conf
    job=$(hold alice -w n1 --gres=gpu:1)
    wait_started "$job"
    sed -i 's/^admins.*/admins = bob/' "$conf"
    hang_up
    for log in broker agent-n1; do wait_for logged "$log" 1 'reloaded /etc'; done

    # One file does not parse; the next parses, but neither daemon can use it.
    failures=0
    for edit in 's/^pci_id/pci/' 's/expether/none/; /^n1 *=/d'; do
        sed "$edit" "$COPY/hotgres/hotgres.conf" >"$conf"
        hang_up
        failures=$((failures + 1))
        for log in broker agent-n1; do wait_for logged "$log" $failures 'reload failed'; done
    done
    log_has broker 'hotgres.conf:[0-9]+: unknown key pci'
    cat "$COPY/hotgres/hotgres.conf" >"$conf"
    wait_for as alice hotgres check
    run -1 as carol hotgres drain gpu1 --reason=test
    as bob hotgres drain gpu1 --reason=test
    as bob hotgres resume gpu1
    prints "$(gpus_of "$job")" as alice srun --jobid="$job" --overlap gpus-open
    finish "$job"
    prints 1 start_count "$job"
}

@test "the broker tells systemd when it is ready, and when it reloads" {
    sed -i 's|^state_dir.*|state_dir = /home/copy\nport = 6899|; s/:30500/:1/' \
        "$COPY/hotgres/hotgres.conf"
    # shellcheck disable=SC2016 # Perl's variables
    COMMAND_TIMEOUT=60 run -0 --separate-stderr as root perl -MIO::Socket::UNIX -le '
        $s = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Local => "/run/notify");
        $ENV{NOTIFY_SOCKET} = "/run/notify";
        $pid = fork or exec qw(hotgres-broker -f /home/copy/hotgres/hotgres.conf);
        for $signal (qw(HUP 0 TERM)) {
            $s->recv($state, 99);
            print $state =~ /^(.*)/;
            kill $signal, $pid;
        }
        wait;
        exit !!$?'
    assert_equal "${lines[*]}" 'READY=1 RELOADING=1 READY=1'
}

# completes WORD...: what bash offers for the last.
completes() {
    # shellcheck disable=SC2016 # for the inner shell
    as alice bash -c '. /mnt/checkout/contrib/packaging/completion/hotgres
        COMP_WORDS=("$0" "$@") COMP_CWORD=$#
        _hotgres; echo "${COMPREPLY[*]}"' hotgres "$@"
}

@test "bash completes commands, options, devices and nodes" {
    prints 'set setup selftest' completes se
    prints --undo completes --json setup --un
    prints 'gpu0 gpu1' completes show g
    prints 'n1 n2' completes selftest n
}
