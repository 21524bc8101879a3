#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: sanitize
# tests/run: every-release
# shellcheck disable=SC2016 # the jobs' variables
#
# The main job: sbatch --gres=gpu:N on nodes that have no GPU.

load helpers
load jobs

@test "eight GPUs come to one node, and then move to another" {
    lab_up --nodes 2
    first=$(as alice srun -w n1 --gres=gpu:8 gpus-open | sort)
    assert_equal "$(wc -l <<<"$first")" 8
    prints 8 devices '[.devices[] | select(.host == "n1")] | length'
    assert_equal "$(as bob srun -w n2 --gres=gpu:8 gpus-open | sort)" "$first"
    prints '[16,8]' fabric '[.attaches, .detaches]'
    prints '' wired_to n1
    assert_no_violation
}

@test "40 jobs of 1 to 8 GPUs share a pool of 8, and all complete" {
    lab_up --attach-ms 20 --detach-ms 20
    blocker=$(hold alice --gres=gpu:8)
    wait_started "$blocker"
    cat >"$HOTGRES_LAB/home/submit" <<'END'
for i in $(seq 40); do
    nodes=$((i % 5 ? 1 : 2))
    gpus=$((i * 3 % (8 / nodes) + 1))
    sbatch --parsable -t 1 -N $nodes --gres=gpu:$gpus --wrap \
        "srun sh -c 'test \$(gpus-open | wc -l) = $gpus'"
done
END
    jobs=$(as bob bash /home/submit)
    wait_blocked "${jobs%%$'\n'*}"
    prints 40 as root sh -c 'squeue -h -t PENDING | wc -l'
    release "$blocker"
    wait_for -t 180 queue_is_empty
    prints 41 as root sh -c 'squeue -h -t COMPLETED | wc -l'
    wait_pool_idle
    assert_no_drained_node
    assert_no_violation
}

@test "a job opens exactly its own GPUs, and nobody else opens any" {
    lab_up --nodes 1
    as alice srun --gres=gpu:8 true
    wait_pool_idle
    prints '' as alice --on n1 gpus-open
    prints '' as alice srun gpus-open
    job=$(hold alice --gres=gpu:3)
    wait_started "$job"
    assert_equal "$(gpus_of "$job")" \
        "$(devices "[.devices[] | select(.jobs == [$job]).uuid] | sort | join(\" \")")"
    prints "$(gpus_of "$job")" as alice srun --jobid "$job" --overlap \
        sh -c 'echo $(echo $HOTGRES_GPUS | tr , "\n" | sort)'
    prints '' as alice srun --jobid "$job" --overlap --gres=none \
        sh -c 'gpus-open; echo $HOTGRES_GPUS'
    prints '' as alice srun sh -c 'gpus-open; echo $HOTGRES_GPUS'
    prints '' as root srun gpus-open
    prints '' as bob --on n1 gpus-open
    finish "$job"
    wait_pool_idle
    prints '' as alice --on n1 gpus-open
}

@test "slurmd restarts on a node with no GPU attached (S1)" {
    lab_up --nodes 1
    lab kill slurmd n1
    lab start slurmd n1
    prints '' wired_to n1
    job=$(submit alice --gres=gpu:1 --wrap gpus-open)
    wait_job "$job" COMPLETED
    assert_contains "$(job_output alice "$job")" GPU-
    assert_no_drained_node
}

@test "environment, cgroup and list agree when slot, minor and PCI order differ (S2)" {
    lab_up --nodes 1 --pool a100:3
    lab fault ports n1 9,2,5
    lab fault minors n1 4,7,3
    for _ in 1 2 3; do
        job=$(hold alice --gres=gpu:1)
        wait_started "$job"
        uuid=$(gpus_of "$job")
        prints "$uuid" as alice srun --jobid "$job" --overlap printenv HOTGRES_GPUS
        name=$(fabric ".devices[] | select(.uuid == \"$uuid\").name")
        prints "$name $uuid" devices \
            ".devices[] | select(.jobs == [$job]) | .name + \" \" + .uuid"
    done
    prints '[3,4,7]' fabric '[.devices[].minor] | sort'
}

@test "a job cannot open a GPU that came later for the same user's next job (S7)" {
    lab_up --nodes 1
    a=$(submit alice --gres=gpu:1 --wrap 'echo $HOTGRES_GPUS >started.$SLURM_JOB_ID
        srun -Q sh -c "touch step; until [ -e look ]; do sleep 0.1; done; gpus-open"
        gpus-open
        srun -Q gpus-open')
    wait_for test -e "$HOTGRES_LAB/home/alice/step"
    b=$(hold alice --gres=gpu:2)
    wait_started "$b"
    touch "$HOTGRES_LAB/home/alice/look"
    wait_job "$a" COMPLETED
    own=$(gpus_of "$a")
    assert_equal "$(job_output alice "$a" | xargs)" "$own $own $own"
    assert_equal "$(gpus_of "$b" | wc -w)" 2
}

@test "a login adopted into the extern step gets the job's GPUs, and no others" {
    lab_up --nodes 1 --slurm-conf PrologFlags=Alloc,Contain --attach-ms 200
    other=$(hold alice --gres=gpu:2)
    job=$(hold alice --gres=gpu:1)
    wait_started "$other"
    wait_started "$job"
    wait_for prints "$(gpus_of "$job")" on n1 sh -c "
        echo \$\$ >\$(find /sys/fs/cgroup -path '*/job_$job/step_extern/*' \
            -name cgroup.procs \( -path '*/devices/*' -o -path '*/task_special/*' \) |
            head -n 1) && gpus-open"
}

@test "a request that the pool can never meet is refused at submit" {
    lab_up --pool a100:6
    assert_refused --gres=gpu:7
    assert_refused -N2 --gres=gpu:4
    assert_refused -n12 --gres=gpu:4
    assert_refused --gpus=7
    assert_refused -n7 --gpus-per-task=1
    assert_refused --gres=gpu:a100:8
    assert_refused --gres=gpu:4 : -n1 : --gres=gpu:3
    as alice srun --gpus-per-socket=4 --sockets-per-node=2 true
    prints 1 as alice srun -N1-2 --gres=gpu:4 printenv SLURM_NNODES
    prints 6 as alice sh -c 'srun -N2 --gpus=6 gpus-open | wc -l'
}

@test "a wrong hotgres.conf stops each program, with file, line and cause" {
    lab_up --nodes 1
    for daemon in broker slurmctld 'agent n1' 'slurmd n1'; do
        # shellcheck disable=SC2086 # a daemon and its node
        lab kill $daemon
    done
    sed -i '/^\[broker\]/a prot = 1' "$HOTGRES_LAB/etc/hotgres/hotgres.conf"
    line=$(grep -n '^prot' "$HOTGRES_LAB/etc/hotgres/hotgres.conf" | cut -d: -f1)
    for command in 'ctl hotgres-broker' 'ctl slurmctld -D' 'ctl hotgres list' \
        'n1 hotgres-agent' 'n1 slurmd -D'; do
        # shellcheck disable=SC2086 # a host and a command
        run ! on $command
        assert_contains "$output" \
            "/etc/hotgres/hotgres.conf:$line: unknown key prot in [broker]"
    done
}
