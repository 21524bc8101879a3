#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The lab itself: its fixed interface, its clusters, and what it leaves behind.
# shellcheck disable=SC2016 # commands for a shell in the lab

load helpers

# Prints the ids of all processes of the lab.
lab_processes() {
    local dir
    read -r _ dir <"$HOTGRES_LAB/state/cgroups"
    find "$dir" -name cgroup.procs -exec cat {} +
}

@test "the demo moves the same 8 GPUs from one node to another" {
    TMPDIR=$BATS_TEST_TMPDIR run -0 "$CHECKOUT/contrib/demo" \
        ${HOTGRES_TEST_SLURM:+--slurm "$HOTGRES_TEST_SLURM"}
    gpus=$(echo gpu{0..7})
    [[ $output == *"unplugged: $gpus"*"n1: $gpus"*"n2: $gpus"* ]]
    assert_contains "$output" '16 attaches, 8 detaches, 0 violations'
    prints 8 grep -c '2 GPU-' < <(sort <<<"$output" | uniq -c)
    prints '' find "$BATS_TEST_TMPDIR" -name 'hotgres-demo.*'
}

@test "hotgres runs in the lab, unprivileged and with the fabric's password" {
    lab_up --nodes 2 --reach n1 --auth --pool a100:1
    lab kill broker
    lab kill agent n1
    run -3 as alice hotgres list
    lab start broker
    lab start agent n1
    prints hotgres on ctl ps -o user= "$(lab pid broker)"
    prints "$(fabric '.devices[0].uuid')" as alice srun -Q --gres=gpu:1 gpus-open
    prints n2 as alice srun -w n2 hostname
    assert_no_violation
}

@test "run is a login that passes on streams and exit status" {
    lab_up --stock --nodes 2
    prints 'root ctl /root' lab run -- sh -c 'echo $(id -un) $(hostname) $PWD'
    prints 'alice n2 /home/alice' lab run --on n2 --user alice -- \
        sh -c 'echo $(id -un) $(hostname) $PWD'
    run -7 --separate-stderr lab run --user bob -- \
        sh -c 'cat; echo "$0" >&2; exit 7' 'two  words' <<<in
    assert_equal "$output/${stderr:-}" 'in/two  words'
    as alice --on n1 sh -c 'echo shared >note'
    prints shared as bob cat /home/alice/note
    run -1 lab run --on n3 -- true
    assert_contains "$output" 'no such host: n3'
    run -1 lab run --user mallory -- true
    assert_contains "$output" 'no such user: mallory'
}

@test "a stock lab confines jobs to their local GPUs" {
    lab_up --stock --nodes 2 --slots 4 --pool a100:1,h100:1
    prints '8 2 gpu:a100:4,gpu:h100:4' as alice sinfo -h -o '%c %X %G'
    prints "$(fabric '.others[] | select(.name | test("n2-gpu[45]")).uuid')" \
        as alice srun -w n2 --gres=gpu:h100:2 gpus-open
    prints '' as alice srun gpus-open
    run -127 as alice hotgres list
    prints '{"devices": [], "attaches": 0, "detaches": 0, "violations": 0}' \
        lab fabric
}

@test "no host can reach the machine's PCI devices" {
    lab_up --bare --nodes 1 --local n1:t4:1
    for host in ctl fabric n1; do
        prints '' on "$host" find /sys /proc/bus -fstype sysfs \
            \( -path '*pci*' -o -name rescan -o -name remove \)
        prints '' on "$host" ls /proc/bus
    done
    prints tmpfs on n1 sh -c \
        'stat -Lf -c %T /sys/bus/pci/rescan /sys/bus/pci/devices/* | sort -u'
}

@test "daemons are killed, started, paused and resumed" {
    lab_up --stock --nodes 1
    prints slurm on ctl ps -o user= "$(lab pid slurmctld)"
    for daemon in slurmctld 'slurmd n1' 'munged n1' 'munged ctl'; do
        read -ra words <<<"$daemon"
        before=$(lab pid "${words[@]}")
        lab kill "${words[@]}"
        run -1 lab pid "${words[@]}"
        run -1 on "${words[1]:-ctl}" test -e "/proc/$before"
        lab start "${words[@]}"
    done
    prints n1 as alice srun --quiet hostname

    lab pause slurmctld
    run -124 as alice timeout 0.5 squeue
    lab resume slurmctld
    as alice squeue
    run -1 lab start broker
    assert_contains "$output" 'this lab has no broker'
}

@test "down leaves nothing behind, and spares another lab" {
    lab_up --stock --nodes 1
    other=$BATS_TEST_TMPDIR/'another lab'
    HOTGRES_LAB=$other lab up --stock --nodes 1
    HOTGRES_LAB=$other lab run -- touch /etc/lab-test /usr/lab-test /home/mine
    job=$(HOTGRES_LAB=$other submit alice --wrap 'touch up; sleep 600')
    wait_for test -e "$other/home/alice/up"
    HOTGRES_LAB=$other lab run -- scontrol suspend "$job"
    HOTGRES_LAB=$other lab pause slurmd n1
    mapfile -t pids < <(HOTGRES_LAB=$other lab_processes)
    mapfile -t cgroups < <(cut -d' ' -f2 "$other/state/cgroups")
    ((${#pids[@]} > 10 && ${#cgroups[@]} > 0))

    HOTGRES_LAB=$other lab down
    for path in "${cgroups[@]}" "$other" /etc/lab-test /usr/lab-test; do
        [[ ! -e $path ]]
    done
    for pid in "${pids[@]}"; do
        [[ ! -e /proc/$pid/cwd ]]
    done
    run -1 grep -F "$BATS_TEST_TMPDIR" /proc/mounts
    HOTGRES_LAB=$other lab down
    prints n1 as alice srun hostname
    run -1 as alice test -e /home/mine
}

@test "options shape the cluster and override its configuration" {
    lab_up --bare --nodes 3 --slots 2 --reach n1,n2 --local n1,n3:t4:1 \
        --add-fabric far:n2:h100:2 --shards 3 --node-conf n2:Weight=5 \
        --slurm-conf DefMemPerCPU=10 --cgroup-conf ConstrainDevices=no \
        --hotgres-conf 'fabric far.timeout=2' --hotgres-conf broker.admins=
    cd "$HOTGRES_LAB/etc"
    prints 'NodeName=n1 Gres=gpu:t4:1,gpu:a100:2,shard:9
NodeName=n2 Gres=gpu:a100:2,gpu:h100:2,shard:12 Weight=5
NodeName=n3 Gres=gpu:t4:1,shard:3' sed -n 's/ *$//; /^NodeName=n/p' \
        slurm/slurm.conf
    grep -Fx 'NodeName=n2 Name=gpu Type=h100 File=/dev/hotgres/slot[2-3]' \
        slurm/gres.conf
    prints DefMemPerCPU=10 grep DefMem slurm/slurm.conf
    prints ConstrainDevices=no grep Constrain slurm/cgroup.conf
    prints '[fabric far]
driver = expether
url = http://fabric:30501/eem
timeout = 2
[hosts far]
n2 = 0x020000100002' grep -A5 -F '[fabric far]' hotgres/hotgres.conf
    run -1 grep admins hotgres/hotgres.conf
    prints '["gpu8","gpu9"]' fabric '[.devices[] | select(.fabric == "far").name]'
    run -1 lab start agent n3
}

@test "accounting records a job's GPUs and enforces limits" {
    lab_up --stock --nodes 1 --accounting
    as root sacctmgr -i modify user bob set MaxTRES=gres/gpu=1
    as alice srun --gres=gpu:2 true
    accounted() {
        assert_contains "$(as alice sacct -XPn -S now-1hour -o alloctres)" gres/gpu:a100=2
    }
    wait_for accounted
    job=$(submit bob --gres=gpu:2 --wrap true)
    wait_for prints AssocMaxGRESPerJob job_field "$job" Reason
}

@test "wrong usage is refused with its cause" {
    for case in '--nodes 0|--nodes takes' '--pool a100|not TYPE:COUNT' \
        '--slots|--slots takes' '--local n9:t4:1|no such node: n9' \
        '--slurm 1.0|--slurm takes' '--fabric x|no such fabric' \
        '--slots 40 --pool a:1,b:1|more than 64' '--frob|no such option'; do
        read -ra words <<<"${case%|*}"
        HOTGRES_LAB=$BATS_TEST_TMPDIR/none run -2 lab up "${words[@]}"
        assert_contains "$output" "${case#*|}"
    done
    [[ ! -e $BATS_TEST_TMPDIR/none ]]
    HOTGRES_LAB=$BATS_TEST_TMPDIR/none run -1 lab run -- true
    assert_contains "$output" 'no lab is up'
}

@test "up spares a directory that is not its own, and a lab that is up" {
    mkdir -p "$BATS_TEST_TMPDIR/mine/home"
    HOTGRES_LAB=$BATS_TEST_TMPDIR/mine run -1 lab up --stock
    HOTGRES_LAB=$BATS_TEST_TMPDIR/mine lab down
    [[ -d $BATS_TEST_TMPDIR/mine/home ]]
    lab_up --stock --nodes 1
    run -1 lab up --stock
    assert_contains "$output" 'already up'
    as alice srun true
}

@test "a failed up says why, and leaves only its logs and configuration" {
    export HOTGRES_LAB=$BATS_TEST_TMPDIR/lab
    run -1 lab_up --stock --nodes 1 --slurm-conf NoSuchKey=1
    assert_contains "$output" NoSuchKey
    prints $'etc\nlog' ls "$HOTGRES_LAB"
    run -1 pgrep -f "lib/boot $HOTGRES_LAB/"
}
