#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: every-release
#
# Plugins of another release, and settings that are missing, stop with a
# message. None lets a task run unconfined or without its GPUs.

load helpers
load jobs

# stale PLUGIN...: puts copies that bear the next micro release first in
# PluginDir, and sets BUILT and RUNNING to the two releases.
stale() {
    local dir=$HOTGRES_LAB/home/stale plugin address section offset micro
    mkdir "$dir"
    RUNNING=$(as root sinfo --version | grep -Eo '[0-9.]+$')
    micro=$((${RUNNING##*.} + 1))
    BUILT=${RUNNING%.*}.$micro
    for plugin; do
        as root cp "/usr/lib/hotgres/$plugin.so" /home/stale
        address=$(nm -D "$dir/$plugin.so" | awk '$3 == "plugin_version" { print $1 }')
        read -r section offset < <(objdump -h "$dir/$plugin.so" |
            awk '$2 == ".rodata" { print $4, $6 }')
        printf '%b' "\\x$(printf %02x "$micro")" | dd of="$dir/$plugin.so" bs=1 \
            seek=$((0x$address - 0x$section + 0x$offset)) conv=notrunc status=none
    done
    sed -i 's|^PluginDir=|&/home/stale:|' "$HOTGRES_LAB/etc/slurm/slurm.conf"
}

no_task_runs() {
    COMMAND_TIMEOUT=20 run ! as alice srun --gres=gpu:1 touch ran
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
}

@test "plugins of another release stop both daemons, naming both releases (S9)" {
    lab_up --nodes 1
    lab kill slurmctld
    lab kill slurmd n1
    stale gres_gpu select_cons_tres prep_hotgres
    sed -i 's|/home/stale:/usr/lib/hotgres:|/home/stale:|' "$HOTGRES_LAB/etc/slurm/slurm.conf"
    for command in 'ctl slurmctld' 'n1 slurmd'; do
        # shellcheck disable=SC2086 # a host and a command
        COMMAND_TIMEOUT=20 run -1 on $command -D
        assert_contains "$output" "built for Slurm $BUILT, but this is Slurm $RUNNING"
    done
}

@test "no task runs where Slurm fell back on its own GRES plugin (S9)" {
    lab_up --nodes 1 --slurm-conf PrEpPlugins=
    lab kill slurmd n1
    on n1 mkdir /tmp/plugins
    on n1 sh -c 'cp /usr/lib/hotgres/* /tmp/plugins && rm /tmp/plugins/gres_gpu.so &&
        mount --bind /tmp/plugins /usr/lib/hotgres'
    lab start slurmd n1
    no_task_runs
    assert_contains "$output" 'Slurm has not loaded /usr/lib/hotgres/gres_gpu.so'
}

@test "slurmd does not start with a setting that would leave jobs unconfined" {
    lab_up --nodes 1
    lab kill slurmd n1
    cd "$HOTGRES_LAB/etc/slurm"
    while IFS='|' read -r file edit message; do
        cp "$file" saved
        sed -i -E "$edit" "$file"
        COMMAND_TIMEOUT=20 run -1 on n1 slurmd -D </dev/null
        assert_contains "$output" "$message"
        cp saved "$file"
    done <<'END'
cgroup.conf|/^ConstrainDevices/d|ConstrainDevices=yes in cgroup.conf
slurm.conf|/^TaskPlugin/d|put task/cgroup in TaskPlugin
slurm.conf|s/^(PluginDir=)(.*):(.*)/\1\3:\2/|PluginDir must begin with /usr/lib/hotgres
../hotgres/hotgres.conf|/^n1 *=/d|no [hosts] section
../hotgres/hotgres.conf|s/type a100/type h100/|needs a Type that has a [type] section
END
}

@test "no task runs without the SPANK plugin" {
    lab_up --nodes 1
    : >"$HOTGRES_LAB/etc/slurm/plugstack.conf"
    no_task_runs
    wait_for log_has slurmd-n1 'plugstack.conf needs the line: required spank_hotgres.so'
}

@test "no task runs where its confinement cannot be set up" {
    lab_up --nodes 1
    lab pause agent n1
    on n1 rm /run/hotgres/guard.json
    run ! as alice srun touch ran
    assert_contains "$output" 'confine the step to its GPUs'
    [[ ! -e $HOTGRES_LAB/home/alice/ran ]]
    assert_no_drained_node
}

@test "slurmctld reads hotgres.conf again at a reconfigure" {
    lab_up --nodes 3
    as alice srun -w n3 --gres=gpu:8 true
    sed -i '/^\[broker\]/a steering = off' "$HOTGRES_LAB/etc/hotgres/hotgres.conf"
    as root scontrol reconfigure
    wait_for prints n1 as alice srun --quiet --gres=gpu:8 hostname
}

@test "a step holds its GPUs where Slurm runs its hooks in clones" {
    lab_up --nodes 1 --slurm-conf SlurmdParameters=config_overrides,contain_spank
    job=$(hold alice --gres=gpu:2)
    wait_started "$job"
    assert_equal "$(gpus_of "$job" | wc -w)" 2
    prints '' as alice srun -Q gpus-open
    finish "$job"
}
