# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Every process of a lab is in the cgroup of one of its hosts, which that host
# sees as the root. So the cgroups are also the list of what "down" must end.
#
# $STATE/cgroups has a line "MOUNT DIRECTORY" for each hierarchy: where a host
# has it below /sys/fs/cgroup, and the lab's directory in it.

cgroup_is_v2() {
    [[ -e /sys/fs/cgroup/cgroup.controllers ]]
}

# A v1 lab stays below its caller, whose limits thus hold for it. In v2 a
# cgroup with processes cannot hand controllers down, so it goes at the top.
cgroup_plan() {
    local name=$1 controller own
    if cgroup_is_v2; then
        echo ". /sys/fs/cgroup/$name"
        return
    fi
    for controller in freezer devices cpuset; do
        [[ -e /sys/fs/cgroup/$controller/tasks ]] ||
            die "the $controller cgroup is not mounted in /sys/fs/cgroup"
        own=$(sed -n "s/^[0-9]*:$controller://p" /proc/self/cgroup)
        # A container may have only its own part of the hierarchy mounted.
        [[ -d /sys/fs/cgroup/$controller$own ]] || own=
        echo "$controller /sys/fs/cgroup/$controller${own%/}/$name"
    done
}

cgroup_delegate() {
    local controller
    # Slurm 22.05 overlooks the last of a cgroup's list, so "pids" is for that.
    for controller in cpuset cpu memory pids; do
        if contains "$controller" "$(<"$1/cgroup.controllers")"; then
            echo "+$controller" >"$1/cgroup.subtree_control"
        fi
    done
}

cgroup_make() {
    if cgroup_is_v2; then
        cgroup_delegate "${1%/*}"
    fi
    mkdir "$1"
    if ! cgroup_is_v2 && [[ -e $1/cpuset.cpus ]]; then
        echo "$(<"${1%/*}/cpuset.cpus")" >"$1/cpuset.cpus"
        echo "$(<"${1%/*}/cpuset.mems")" >"$1/cpuset.mems"
    fi
}

# cgroup_create HOST...
cgroup_create() {
    local dir host
    cgroup_plan "hotgres-lab.$$.$RANDOM" >"$STATE/cgroups"
    while read -r _ dir; do
        cgroup_make "$dir"
        for host; do
            cgroup_make "$dir/$host"
        done
    done <"$STATE/cgroups"
}

# Moves this shell into a host. On v2 the host's root is left empty once it
# has booted, as systemd would leave it.
cgroup_join() {
    local dir
    while read -r _ dir; do
        if ! cgroup_is_v2; then
            echo 0 >"$dir/$1/tasks"
        elif [[ -d $dir/$1/login.scope ]]; then
            echo 0 >"$dir/$1/login.scope/cgroup.procs"
        else
            echo 0 >"$dir/$1/cgroup.procs"
        fi
    done <"$STATE/cgroups"
}

# cgroup_mount HOST ROOT: called by the host's first process.
cgroup_mount() {
    local mount dir top=$2/sys/fs/cgroup
    mount -t tmpfs -o mode=755 --mkdir cgroup "$top"
    while read -r mount dir; do
        mount --bind --mkdir "$dir/$1" "$top/$mount"
    done <"$STATE/cgroups"
    if cgroup_is_v2; then
        mkdir "$top"/{init.scope,login.scope,system.slice}
        echo 0 >"$top/init.scope/cgroup.procs"
        # slurmstepd cleans up from the root, which only a real root allows.
        mount --bind "$top/init.scope/cgroup.procs" "$top/cgroup.procs"
    else
        # Slurm tells the version of cgroups by what is mounted here.
        mount --bind --mkdir "$top/freezer" "$top/systemd"
    fi
}

# Gives Slurm its controllers, once the host's root has no process left.
cgroup_finish_boot() {
    local dir pid
    cgroup_is_v2 || return 0
    read -r _ dir <"$STATE/cgroups"
    for pid in $(<"$dir/$1/cgroup.procs"); do
        echo "$pid" >"$dir/$1/login.scope/cgroup.procs"
    done
    cgroup_delegate "$dir/$1"
    cgroup_delegate "$dir/$1/system.slice"
}

# Kills what is in a tree of cgroups, and succeeds once the tree is gone.
cgroup_sweep() {
    local file pids
    [[ -d $1 ]] || return 0
    mapfile -t pids < <(find "$1" -name cgroup.procs -exec cat {} +)
    ((${#pids[@]} == 0)) || kill -KILL "${pids[@]}"
    # A frozen v1 process, such as a suspended job, dies only when thawed.
    while read -r file; do
        echo THAWED >"$file"
    done < <(find "$1" -name freezer.state)
    find "$1" -depth -type d -delete
} 2>/dev/null

cgroup_destroy() {
    local dir
    [[ -e $STATE/cgroups ]] || return 0
    while read -r _ dir; do
        await "the processes in $dir to end" cgroup_sweep "$dir"
    done <"$STATE/cgroups"
}
