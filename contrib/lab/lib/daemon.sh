# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The lab's daemons. "start" returns once one serves, and "kill" once it is
# gone. Each is a child of its host's first process, and nothing restarts it.

CONTROL_SOCKET=/run/lab/control.sock

# daemon_define NAME HOST: sets ACCOUNT, COMMAND, LOG and the check READY.
daemon_define() {
    ACCOUNT=root
    LOG=$LAB/log/$1-$2.log
    case $1 in
    munged)
        ACCOUNT=munge
        COMMAND=(munged --foreground --force --num-threads=4)
        READY=(on "$2" munge --no-input)
        ;;
    simulator)
        COMMAND=(hotgres-sim /etc/hotgres/simulator.conf "$CONTROL_SOCKET")
        LOG=$LAB/log/fabric.log
        READY=(host_has "$2" "$CONTROL_SOCKET")
        ;;
    broker)
        ACCOUNT=hotgres
        COMMAND=(hotgres-broker -f /etc/hotgres/hotgres.conf)
        [[ $2 != ctl ]] || LOG=$LAB/log/broker.log
        READY=(broker_is_ready "$2")
        ;;
    postgres)
        ACCOUNT=postgres
        COMMAND=(/run/postgres-bin/postgres -D /var/lib/postgresql -h '*' -k /tmp -F)
        READY=(on "$2" /run/postgres-bin/pg_isready -h localhost -U hotgres -d postgres)
        ;;
    agent)
        # libudev would refuse a /sys that is not the kernel's. The lab's
        # libcuda goes before any that the machine has.
        COMMAND=(env SYSTEMD_DEVICE_VERIFY_SYSFS=0 LD_LIBRARY_PATH=/usr/lib
            hotgres-agent -f /etc/hotgres/hotgres.conf)
        READY=(agent_is_ready "$2")
        ;;
    slurmctld)
        ACCOUNT=slurm
        COMMAND=(slurmctld -D)
        LOG=$LAB/log/slurmctld.log
        READY=(host_listens "$2" 6817)
        ;;
    slurmd)
        COMMAND=(slurmd -D)
        # It keeps a log of its own, which it shares with slurmstepd.
        LOG=$LAB/log/slurmd-$2.stderr
        READY=(host_listens "$2" 6818)
        ;;
    dbus)
        COMMAND=(dbus-daemon --nofork --config-file=/mnt/checkout/contrib/lab/lib/dbus.conf)
        READY=(on "$2" dbus-send --system --print-reply --dest=org.freedesktop.DBus
            / org.freedesktop.DBus.Peer.Ping)
        ;;
    logind)
        COMMAND=(/usr/bin/python3 -m dbusmock --system --template logind --logfile /dev/null)
        READY=(on "$2" dbus-send --system --print-reply --dest=org.freedesktop.login1
            /org/freedesktop/login1 org.freedesktop.login1.Manager.ListSessions)
        ;;
    libvirtd)
        COMMAND=(env LIBVIRT_DRIVER_DIR=/run/lab/drivers libvirtd)
        READY=(on "$2" virsh version)
        ;;
    slurmdbd)
        ACCOUNT=slurm
        COMMAND=(slurmdbd -D)
        LOG=$LAB/log/slurmdbd.log
        READY=(host_listens "$2" 6819)
        ;;
    mariadb)
        ACCOUNT=mysql
        COMMAND=(mariadbd --defaults-file=/etc/slurm/mariadb.cnf)
        LOG=$LAB/log/mariadb.log
        READY=(on "$2" mariadb-admin --no-defaults --host=127.0.0.1 ping)
        ;;
    esac
}

# One of two may have to stand by, and then does not listen.
broker_is_ready() {
    grep -q '^standby' "$LAB/etc/hotgres/hotgres.conf" || host_listens "$1" 6830
}

agent_is_ready() {
    [[ $1 != s* ]] || { host_has "$1" /run/hotgres/agent.lock; return; }
    host_has "$1" /dev/hotgres/slot63 &&
        grep -Eq ' 00010000 .* /run/hotgres/agent.sock' \
            "/proc/$HOST_PID/net/unix"
}

# daemon_is_alive NAME HOST: sets DAEMON_PID, in the host's own numbering.
daemon_is_alive() {
    local root started stat
    host_find "$2"
    root=/proc/$HOST_PID/root
    [[ -s $root/run/lab/$1.pid ]] || return
    read -r DAEMON_PID started <"$root/run/lab/$1.pid"
    read -ra stat 2>/dev/null <"$root/proc/$DAEMON_PID/stat" &&
        [[ ${stat[21]} == "$started" ]]
}

daemon_is_gone() {
    ! daemon_is_alive "$@"
}

daemon_is_ready() {
    host_has "$2" "/run/lab/$1.pid" || return
    if ! daemon_is_alive "$@"; then
        tail -n 20 "$LOG" >&2
        die "$1 on $2 has exited; its log is $LOG"
    fi
    "${READY[@]}" &>/dev/null
}

# daemon_start NAME HOST: does nothing to one that runs.
daemon_start() {
    if host_is_guest "$2"; then
        (guest_exec "$2" start "$@" </dev/null)
        return
    fi
    daemon_is_gone "$@" || return 0
    daemon_define "$@"
    rm -f "/proc/$HOST_PID/root/run/lab/$1.pid"
    (
        close_descriptors
        host_exec "$2" root lab-daemon "$1" "$ACCOUNT" "${COMMAND[@]}"
    ) </dev/null >>"$LOG" 2>&1
    await "$1 on $2" daemon_is_ready "$@"
}

# daemon_signal SIGNAL NAME HOST
daemon_signal() {
    daemon_is_alive "$2" "$3" || die "$2 is not running on $3"
    if [[ $2 == postgres ]]; then
        # Its children do the work, and one may end before the signal comes.
        # shellcheck disable=SC2016 # for the inner shell
        on "$3" sh -c 'kill -s "$0" "$1" $(pgrep -P "$1")' "$1" "$DAEMON_PID" || true
    else
        on "$3" kill -s "$1" "$DAEMON_PID"
    fi
}

# simulator WORD...: sends it a control command, and prints the answer.
simulator() {
    local IFS=$'\n' answer
    host_find fabric
    if ! answer=$(curl -q --silent --fail-with-body --noproxy '*' \
        --unix-socket "/proc/$HOST_PID/root$CONTROL_SOCKET" \
        --data-raw "$*" http://localhost/); then
        die "${answer:-the simulator does not answer; see $LAB/log/fabric.log}"
    fi
    [[ ! $answer ]] || echo "$answer"
}

# daemon_command VERB NAME [HOST]
daemon_command() {
    local verb=$1 name=${2:-} host=${3:-}
    (($# <= 3)) || usage_error "$verb: unexpected $4"
    case $name in
    fabric)
        if guest_fabric_is_libvirt; then
            daemon_command "$verb" libvirtd
            return
        fi
        [[ $verb == pid ]] || { simulator api "$verb" "${@:3}" && return; }
        name=simulator host=fabric
        ;;
    broker | slurmctld | slurmdbd | mariadb | munged) host=${host:-ctl} ;;
    postgres) host=${host:-db} ;;
    libvirtd) host=${host:-fabric} ;;
    guest)
        guest_command "$verb" "$host"
        return
        ;;
    agent | slurmd | dbus | logind) [[ $host ]] || usage_error "$verb $name: on which node?" ;;
    *) usage_error "$verb: no such daemon: $name" ;;
    esac
    ! host_is_guest "$host" || guest_exec "$host" "$verb" "$name" "$host"
    host_find "$host"
    grep -qx "$name $host" "$STATE/daemons" ||
        die "this lab has no $name on $host"

    case $verb in
    start) daemon_start "$name" "$host" ;;
    pause) daemon_signal STOP "$name" "$host" ;;
    resume) daemon_signal CONT "$name" "$host" ;;
    pid)
        daemon_is_alive "$name" "$host" || die "$name is not running on $host"
        echo "$DAEMON_PID"
        ;;
    kill)
        daemon_is_alive "$name" "$host" || return 0
        daemon_signal KILL "$name" "$host"
        await "$name on $host to end" daemon_is_gone "$name" "$host"
        ;;
    esac
}
