#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# tests/run: every-release
#
# Jobs with wishes wait for devices that match. Of four A100s, gpu2 and gpu3
# have fast links; gpu4 and gpu5 are H100s. Only NVML tells an A100's vram_gb.

load helpers
load jobs

FAST='--gpu-require=h2d_gbs > 3'

setup_file() {
    lab_up --nodes 3 --pool a100:4,h100:2 \
        --hotgres-conf 'type a100.attributes=' \
        --slurm-conf 'PartitionName=main Nodes=n[1-2] Default=YES' \
        --slurm-conf 'PartitionName=other Nodes=n3' \
        --slurm-conf SchedulerParameters=bf_interval=1,batch_sched_delay=0
    as root hotgres set 'gpu[0-3]' h2d_gbs=1.5,rack=a
    as root hotgres set gpu2 h2d_gbs=4
    as root hotgres set gpu3 h2d_gbs=12
}

teardown() {
    lab_teardown
    as root scancel --partition=main
    as root scancel --partition=other
    [[ ${BATS_TEST_COMPLETED:-} ]] || return 0
    wait_for queue_is_empty && wait_pool_idle && assert_no_violation
}

# Prints the names of some UUIDs, as the simulator knows them.
names_of() {
    fabric "[.devices[] | select(.uuid as \$uuid | \"$*\" | contains(\$uuid)).name] | join(\" \")"
}

# wait_on JOB NAMES [TIMES]: until a held job has started, on those devices.
wait_on() {
    wait_started "$1" "${3:-1}"
    prints "$2" names_of "$(gpus_of "$1")"
}

# gets NAMES SRUN-ARGUMENT...
gets() {
    local open
    open=$(as alice srun "${@:2}" gpus-open) && prints "$1" names_of "${open//$'\n'/ }"
}

why() {
    as alice hotgres why "$1" --json | jq -cr "$2"
}

wait_kept() {
    wait_for prints "$2" why "$1" '.kept // [] | sort | join(" ")'
}

# refused CAUSE ARGUMENT...
refused() {
    run -1 as alice sbatch "${@:2}" --wrap true
    assert_contains "$output" "$1"
}

@test "jobs get only the devices that match, the best rank first" {
    gets gpu3 --gres=gpu:a100:1 "$FAST" --gpu-rank=h2d_gbs
    gets gpu2 --gres=gpu:a100:1 "$FAST" --gpu-rank=-h2d_gbs
    gets 'gpu4 gpu5' --gres=gpu:2 --gpu-rank=vram_gb
    gets 'gpu2 gpu3' -N2 --gres=gpu:1 "$FAST"
    prints gpu0 names_of "$(as alice salloc -Q --gpus=1 \
        --gpu-require="name == 'gpu0'" srun gpus-open)"
    run -0 as alice salloc --gpus=1 --gpu-require="name == 'gpu0'" srun "$FAST" true
    assert_contains "$output" 'its own wishes are ignored'

    cat >"$HOTGRES_LAB/home/script" <<END
#!/bin/sh
#SBATCH --gres=gpu:2 --gpu-rank=h2d_gbs
#SBATCH --gpu-require="vram_gb >= 40 and (h2d_gbs > 3 or type == 'h100')"
$HOLD_SCRIPT
END
    wait_pool_idle # a rank chooses only among idle devices
    first=$(submit alice /home/script)
    wait_on "$first" 'gpu2 gpu3'
    wait_on "$(submit alice /home/script)" 'gpu4 gpu5'
    third=$(submit alice /home/script)
    wait_kept "$third" 'gpu2 gpu3'
    assert_contains "$(as alice hotgres why "$third")" '4 of the pool'"'"'s devices match: 0 idle, 4 in jobs'
    fits why why "$third"
    release "$first"
    wait_on "$third" 'gpu2 gpu3'
    prints 'gpu3 gpu2' eval "as alice hotgres match 'h2d_gbs > 3' --rank=h2d_gbs --json | jq -r '[.devices[].name] | join(\" \")'"
    prints 5 as alice hotgres match --count 'link_width > 0 and link_gts == 8'
    fits match match 'vram_gb > 40' --rank=gflops
    prints $'NAME  VRAM_GB\ngpu4  80\ngpu5  80' as alice hotgres list -T h100 -o name,vram_gb
    assert_contains "$(as alice hotgres show gpu3)" h2d_gbs=12
}

@test "wishes that can never be met are refused with the cause" {
    refused 'syntax error' --gres=gpu:1 --gpu-require='vram_gb >'
    refused 'unknown attribute vram' --gres=gpu:1 --gpu-rank=vram
    refused 'must give a number' --gres=gpu:1 --gpu-rank=rack
    refused 'no device of the pool meets it' --gres=gpu:1 --gpu-require='vram_gb > 80'
    refused 'no h100 device' --gres=gpu:h100:1 "$FAST"
    refused 'needs 4 devices, and only 2' -N2 --gres=gpu:2 "$FAST"
    refused 'nothing but' --gres=gpu:1 --gpu-require='(select 1 from sqlite_master)'
    run -1 as alice srun --gpus=3 "$FAST" true
    assert_contains "$output" 'needs 3 devices'
    run -1 as alice hotgres set gpu0 h2d_gbs=9
    assert_contains "$output" 'permission denied'
    queue_is_empty
}

@test "a picky job is not starved, and keeps only what it can use" {
    one=$(hold alice -t 5 --gres=gpu:1 --gpu-require="name == 'gpu2'")
    two=$(hold alice -t 5 --gres=gpu:1 --gpu-require="name == 'gpu3'")
    wait_on "$one" gpu2
    wait_on "$two" gpu3
    picky=$(hold alice -t 5 --gres=gpu:2 "$FAST")
    wait_kept "$picky" 'gpu2 gpu3'
    finish "$one"
    wait_on "$(hold bob -p other -t 60 --gres=gpu:a100:2)" 'gpu0 gpu1'
    plain=$(hold bob -p other -t 60 --gres=gpu:a100:1)
    wait_blocked "$plain"
    release "$two"
    wait_on "$picky" 'gpu2 gpu3'
    prints PENDING job_state "$plain"
}

@test "a job ahead gets what was kept for a picky one, and a cancel frees it" {
    one=$(hold alice -t 5 --gres=gpu:1 --gpu-require="name == 'gpu2'")
    wait_on "$one" gpu2
    picky=$(hold alice -t 5 --gres=gpu:2 "$FAST")
    wait_kept "$picky" 'gpu2 gpu3'
    ahead=$(hold bob -t 60 --gres=gpu:a100:3)
    as root scontrol update job="$picky" priority=1
    as root scontrol update job="$ahead" priority=2
    wait_on "$ahead" 'gpu0 gpu1 gpu3'
    finish "$ahead"
    wait_kept "$picky" 'gpu2 gpu3'
    as alice scancel "$picky"
    gets 'gpu0 gpu1 gpu3' --gres=gpu:a100:3
}

# Counts leave room for both, and the plain job could be given gpu4.
@test "a job keeps its turn while the broker answers, in every partition" {
    picky=$(hold alice --hold --gres=gpu:h100:1 --gpu-require="name == 'gpu4'")
    plain=$(hold bob --hold -p other --gres=gpu:h100:1)
    on ctl kill -STOP "$(lab pid broker)"
    as root scontrol release "$picky"
    wait_blocked "$picky"
    as root scontrol release "$plain"
    wait_blocked "$plain"
    on ctl kill -CONT "$(lab pid broker)"
    wait_on "$picky" gpu4
    wait_on "$plain" gpu5
}

@test "a waiting job whose priority rises gets what was kept for another" {
    one=$(hold alice -t 5 --gres=gpu:1 --gpu-require="name == 'gpu2'")
    wait_on "$one" gpu2
    first=$(hold alice -t 5 --gres=gpu:2 "$FAST")
    wait_kept "$first" 'gpu2 gpu3'
    second=$(hold bob -t 5 --gres=gpu:2 "$FAST")
    as root scontrol update job="$first" priority=1
    as root scontrol update job="$second" priority=2
    wait_kept "$second" 'gpu2 gpu3'
    release "$one"
    wait_on "$second" 'gpu2 gpu3'
    release "$second"
    wait_on "$first" 'gpu2 gpu3'
}

@test "every task of an array, and each component, gets its own wishes" {
    as alice sbatch --wait --array=1-5 --gres=gpu:1 "$FAST" \
        --output=/home/alice/array.%a --wrap gpus-open
    for task in 1 2 3 4 5; do
        [[ $(names_of "$(<"$HOTGRES_LAB/home/alice/array.$task")") == gpu[23] ]]
    done
    wait_pool_idle
    gets 'gpu1 gpu3' --gres=gpu:1 --gpu-require="name == 'gpu1'" \
        : --gres=gpu:1 --gpu-rank=h2d_gbs
}

@test "a stream of picky and plain jobs all run, each on what it asked for" {
    # shellcheck disable=SC2016 # for the inner shell
    as alice bash -c 'for n in $(seq 12); do
        sbatch -Q -t 1 -o "stream.fast.$n" --gres=gpu:$((n % 2 + 1)) "$1" --wrap gpus-open
        sbatch -Q -t 1 -o "stream.any.$n" -p other --gres=gpu:$((n % 3 + 1)) --wrap gpus-open
    done' - "$FAST"
    wait_for queue_is_empty
    fast=$(fabric '.devices[2, 3].uuid')
    for n in {1..12}; do
        prints $((n % 2 + 1)) grep -cF "$fast" "$HOTGRES_LAB/home/alice/stream.fast.$n"
        prints $((n % 3 + 1)) grep -c ^GPU- "$HOTGRES_LAB/home/alice/stream.any.$n"
    done
    run ! log_has slurmctld 'hotgres: job'
}

@test "one user's many jobs that cannot start keep no other user's waiting" {
    as root hotgres drain gpu3 --reason=test
    # shellcheck disable=SC2016 # for the inner shell
    as alice bash -c 'for _ in $(seq 130); do
        sbatch -Q -t 1 --gres=gpu:1 "$1" --wrap true || exit
    done' - '--gpu-require=h2d_gbs > 10'
    wait_on "$(hold bob -t 5 --gres=gpu:1 "$FAST")" gpu2
    wait_on "$(hold bob -t 5 --gres=gpu:4)" 'gpu0 gpu1 gpu4 gpu5'
    as root scancel --user=alice
    as root hotgres resume gpu3
}

@test "wishes outlast a drain, a requeue, and restarts of both daemons" {
    as root hotgres drain gpu3 --reason=test
    job=$(hold alice --gres=gpu:1 --gpu-require='h2d_gbs > 10')
    wait_for prints wishes why "$job" .cause
    lab kill broker
    run -0 as alice sbatch --parsable --gres=gpu:1 --gpu-require='vram_gb >' --wrap true
    assert_contains "$output" 'checked later'
    wrong=${lines[-1]}
    late=$(hold bob --gres=gpu:1 --gpu-require="name == 'gpu1'")
    restart_slurmctld
    lab start broker
    wait_on "$late" gpu1
    prints PENDING job_state "$job"
    as root hotgres resume gpu3
    wait_on "$job" gpu3
    wait_for eval "as alice hotgres why $wrong | grep 'syntax error'"
    submit bob --wrap true
    wait_for prints BadConstraints job_field "$wrong" Reason
    as root scontrol requeue "$job"
    wait_job "$job" PENDING
    wait_for as root scontrol update job="$job" starttime=now+2
    # Slurm takes no notice when a start time comes, but does of an update.
    wait_for eval "as root scontrol update job=$job comment=x; prints 2 start_count $job"
    wait_on "$job" gpu3 2
}

# It changes Slurm's settings for good. Only the main scheduler runs then, and
# that goes on past a blocked job.
@test "a job that waits in two partitions holds none back, however slow the cycles" {
    one=$(hold alice --gres=gpu:1 --gpu-require="name == 'gpu2'")
    wait_on "$one" gpu2
    sed -i '/^SchedulerParameters/c SchedulerParameters=bf_interval=-1,bf_min_age_reserve=3600,sched_min_interval=1100000' \
        "$HOTGRES_LAB/etc/slurm/slurm.conf"
    restart_slurmctld
    for node in n1 n2 n3; do wait_registered $node; done
    picky=$(hold alice -p main,other --gres=gpu:1 --gpu-require="name == 'gpu2'")
    wait_kept "$picky" gpu2
    wait_started "$(hold bob --gres=gpu:1)"
    release "$one"
    wait_on "$picky" gpu2
}
