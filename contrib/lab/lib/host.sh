# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The ways into a lab's hosts. $STATE/hosts/NAME/pid is the machine's id of a
# host's first process. The "switch" has the bridge and the shared mounts, and
# the machine's own view of everything else.

LAB_PATH=/usr/sbin:/usr/bin:/usr/local/sbin:/usr/local/bin

# Sets HOST_PID, if that process still is the host's.
host_is_up() {
    [[ -s $STATE/hosts/$1/pid ]] && read -r HOST_PID <"$STATE/hosts/$1/pid" &&
        [[ /proc/$HOST_PID/cwd -ef $STATE/hosts/$1/var ]]
}

host_find() {
    host_is_up "$1" && return
    host_is_up switch || die "no lab is up in $LAB"
    die "no such host: $1"
}

# host_exec HOST USER COMMAND...: becomes the command, as after a login.
host_exec() {
    local host=$1 user=$2 name home group extra
    shift 2
    if host_is_guest "$host"; then
        guest_exec "$host" run --on "$host" --user "$user" -- "$@"
    fi
    host_find "$host"
    while IFS=: read -r name _ _ group _ home _; do
        [[ $name != "$user" ]] || break
    done <"/proc/$HOST_PID/root/etc/passwd"
    [[ $name == "$user" ]] || die "no such user: $user"
    mapfile -t extra <"$STATE/environment"
    cgroup_join "$host"
    umask 022
    exec nsenter --target "$HOST_PID" --all --root --wdns=/ \
        /usr/bin/setpriv --reuid="$user" --regid="$group" --init-groups \
        --pdeathsig=TERM /usr/bin/env -i -C "$home" HOME="$home" \
        USER="$user" LOGNAME="$user" SHELL=/bin/bash PATH="$LAB_PATH" \
        LANG=C.UTF-8 ${TERM:+TERM="$TERM"} "${extra[@]}" "$@"
}

# on HOST COMMAND...: runs the command there as root.
on() (
    host_exec "$1" root "${@:2}"
)

host_run() {
    local host=ctl user=root
    while [[ ${1:-} == -* ]]; do
        case $1 in
        --on=* | --user=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --on) host=${2:-} ;;
        --user) user=${2:-} ;;
        --) shift && break ;;
        *) usage_error "run: no such option: $1" ;;
        esac
        shift 2 || usage_error "run: $1 needs a value"
    done
    (($#)) || usage_error "run: a command is missing"
    [[ $host != login ]] || host=ctl
    host_exec "$host" "$user" "$@"
}

# host_listens HOST PORT
host_listens() {
    local port
    host_find "$1"
    printf -v port %04X "$2"
    grep -Eqs ":$port [0:]+ 0A" "/proc/$HOST_PID"/net/tcp{,6}
}

# host_has HOST PATH
host_has() {
    host_find "$1"
    [[ -e /proc/$HOST_PID/root$2 ]]
}
