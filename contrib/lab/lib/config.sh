# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Writes the configuration of Slurm, hotgres and the simulator into $LAB/etc.
# Apart from hotgres itself, a stock cluster gets the same.

FABRIC_USER=hotgres

# with_lines LINE...: copies its input, less the settings that a LINE replaces,
# and then the LINEs. Lines that can be repeated are told apart by their name.
with_lines() {
    local IFS=$'\n'
    LINES_GIVEN="$*" awk '
        function key(line) {
            line = tolower(line)
            sub(line ~ /^(node|partition)name=/ ? "[ \t].*" : "=.*", "", line)
            return line
        }
        BEGIN {
            count = split(ENVIRON["LINES_GIVEN"], given, "\n")
            for (i = 1; i <= count; i++)
                replaced[key(given[i])]
        }
        !(key($0) in replaced)
        END {
            for (i = 1; i <= count; i++)
                if (given[i] !~ /=$/)
                    print given[i]
        }'
}

# Prints "TYPE COUNT FILES" for each run of a node's GPUs: local ones, then slots.
node_gpus() {
    local count type first=0 types
    read -ra types <<<"${LOCAL_GPUS[$1]:-}"
    while read -r count type; do
        [[ $type ]] || continue
        echo "$type $count /dev/nvidia[$first-$((first + count - 1))]"
        first=$((first + count))
    done < <(printf '%s\n' "${types[@]}" | uniq -c)
    first=0
    for type in ${POOL_TYPES[$1]:-}; do
        echo "$type $SLOTS /dev/hotgres/slot[$first-$((first + SLOTS - 1))]"
        first=$((first + SLOTS))
    done
}

# gres_lines NODE TYPE FILES: with --cores, each socket has half of the files.
gres_lines() {
    local line="NodeName=$1 Name=${CLASSES[$2]:-gpu} Type=$2 File=${3%[*}" first last middle
    IFS='[-]' read -r _ first last <<<"$3"
    middle=$(((first + last) / 2))
    if ((!CORES)); then
        echo "${line}[$first-$last]"
        return
    fi
    echo "${line}[$first-$middle] Cores=0-3"
    ((middle == last)) || echo "${line}[$((middle + 1))-$last] Cores=4-7"
}

# Prints a node's line of slurm.conf, and its lines of gres.conf to descriptor 3.
describe_node() {
    local type count files gres='' total=0
    while read -r type count files; do
        gres_lines "$1" "$type" "$files" >&3
        gres+=,${CLASSES[$type]:-gpu}:$type:$count
        [[ ${CLASSES[$type]:-} ]] || total=$((total + count))
    done < <(node_gpus "$1")
    if ((SHARDS && total)); then
        echo "NodeName=$1 Name=shard Count=$((SHARDS * total))" >&3
        gres+=,shard:$((SHARDS * total))
    fi
    echo "NodeName=$1 ${gres:+Gres=${gres#,}} ${NODE_SETTINGS[$1]:-}"
}

stock_plugin_dir() {
    local dirs=("${SYSTEM%/}"/usr/lib/*/slurm-wlm)
    echo "${dirs[0]#"${SYSTEM%/}"}"
}

# Prints the pool's types that are not GPUs.
other_types() {
    local type
    for type in $(distinct "${FABRIC_GPUS[*]}"); do
        [[ ! ${CLASSES[$type]:-} ]] || echo "$type"
    done
}

slurm_conf() {
    local node type gres=gpu
    ((!SHARDS)) || gres+=,shard
    for type in $(other_types); do
        gres+=,${CLASSES[$type]}
    done
    cat <<END
ClusterName=lab
SlurmctldHost=ctl
SlurmUser=slurm
AuthType=auth/munge
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
SlurmdLogFile=/var/log/lab/slurmd-%n.log
SlurmdParameters=config_overrides
MailProg=/bin/true
MpiDefault=none
ReturnToService=2
SchedulerType=sched/backfill
SchedulerParameters=bf_interval=2
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=1024
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
GresTypes=$gres
END
    if ((!STOCK)); then
        echo "PluginDir=/usr/lib/hotgres:$(stock_plugin_dir)"
        echo PrEpPlugins=prep/hotgres,prep/script
    fi
    ((!VM)) || printf '%s\n' MessageTimeout=60 BatchStartTimeout=60
    ((!NESTED)) || printf '%s\n' TCPTimeout=60 AuthInfo=cred_expire=900
    ((!ACCOUNTING)) || accounting_slurm_conf
    echo NodeName=DEFAULT CPUs=8 Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 \
        RealMemory=32768
    for node in "${NODE_NAMES[@]}"; do
        [[ $node == "$DESKTOP" ]] || describe_node "$node"
    done
    echo PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
}

cgroup_conf() {
    echo ConstrainDevices=yes
    if ((VM)) || cgroup_is_v2; then
        echo IgnoreSystemd=yes
    fi
}

config_write_slurm() {
    local dir=$LAB/etc/slurm plugstack=("${PLUGSTACK_CONF[@]}")
    echo AutoDetect=off >"$dir/gres.conf"
    slurm_conf 3>>"$dir/gres.conf" |
        with_lines "${SLURM_CONF[@]}" >"$dir/slurm.conf"
    printf '%s\n' "${GRES_CONF[@]}" >>"$dir/gres.conf"
    cgroup_conf | with_lines "${CGROUP_CONF[@]}" >"$dir/cgroup.conf"
    ((STOCK)) || plugstack=("required spank_hotgres.so" "${plugstack[@]}")
    printf '%s\n' "${plugstack[@]}" >"$dir/plugstack.conf"
    if ((${#COPIES[@]})); then
        cp -r "${COPIES[@]}" "$dir"
        chmod -R a+rX "$dir"
    fi
}

# Prints words as a list in a GLib key file.
key_list() {
    local words
    read -ra words <<<"$2"
    local IFS=';'
    echo "$1=${words[*]}"
}

# simulator_fabric_conf NAME PORT HOSTS
simulator_fabric_conf() {
    printf '[fabric %s]\napi=%s\nport=%d\nhost_limit=%d\n' "$1" \
        "${FABRIC_APIS[$1]}" "$2" "$HOST_LIMIT"
    echo "enclosure_size=$ENCLOSURE_SIZE"
    key_list hosts "$3"
    key_list gpus "${FABRIC_GPUS[$1]}"
    if ((AUTH)); then
        echo "user=$FABRIC_USER"
        echo "password=$(<"$LAB/etc/hotgres/fabric.password")"
    fi
}

simulator_conf() {
    local name port=30500
    printf '[world]\nattach_ms=%d\ndetach_ms=%d\n' "$ATTACH_MS" "$DETACH_MS"
    printf '[hardware]\nback_end=container\ntrees=%s\nnamespaces=%s\n' \
        /run/lab/hardware /run/lab/namespaces
    for name in "${NODE_NAMES[@]}"; do
        echo "[host $name]"
        key_list gpus "$(lenders_own_gpus "$name" | xargs)"
    done
    for name in "${FABRICS[@]}"; do
        simulator_fabric_conf "$name" $((port++)) "${FABRIC_NODES[$name]}"
    done
}

config_write_simulator() (
    umask 077
    ((!AUTH)) || od -An -N12 -tx1 /dev/urandom | tr -d ' ' \
        >"$LAB/etc/hotgres/fabric.password"
    if ((VM)); then vm_simulator_conf; else simulator_conf; fi \
        >"$LAB/etc/hotgres/simulator.conf"
)

hotgres_settings() {
    local name
    printf 'broker.%s\n' host=ctl user=hotgres slurm_user=slurm admins=carol \
        state_dir=/var/lib/hotgres
    ((!STANDBY)) || standby_settings
    switches_settings
    simulator settings
    ((!VM)) || vm_hotgres_settings
    lenders_settings
    for name in $(other_types); do
        printf "type $name.%s\n" "class=${CLASSES[$name]}" clear=none
        [[ ${CLASSES[$name]} != fpga ]] || echo "type $name.char_drivers=uio"
    done
    for name in "${FABRICS[@]}"; do
        ((AUTH)) || break
        echo "fabric $name.user=$FABRIC_USER"
        echo "fabric $name.password_file=/etc/hotgres/fabric.password"
    done
    printf '%s\n' "${HOTGRES_SETTINGS[@]}"
}

# Groups lines of SECTION.KEY=VALUE. The last value wins; an empty one unsets.
settings_to_ini() {
    awk '
        match($0, /\.[^.=]*=/) {
            section = substr($0, 1, RSTART - 1)
            key = substr($0, RSTART + 1, RLENGTH - 2)
            if (!(section in keys))
                sections[++count] = section
            if (!((section, key) in value))
                keys[section] = keys[section] " " key
            value[section, key] = substr($0, RSTART + RLENGTH)
        }
        END {
            for (i = 1; i <= count; i++) {
                section = sections[i]
                heading = "[" section "]\n"
                n = split(keys[section], names, " ")
                for (j = 1; j <= n; j++) {
                    if (value[section, names[j]] == "")
                        continue
                    print heading names[j] " = " value[section, names[j]]
                    heading = ""
                }
            }
        }'
}

# Needs the simulator running, which knows the ids of hosts and types.
config_write_hotgres() {
    hotgres_settings | settings_to_ini >"$LAB/etc/hotgres/hotgres.conf"
    cat /dev/null "${HOTGRES_FILES[@]}" >>"$LAB/etc/hotgres/hotgres.conf"
    ((!AUTH)) || on ctl chown hotgres /etc/hotgres/fabric.password
}
