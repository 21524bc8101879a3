# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Runs the manual's commands in a lab, as the pages have them. The lab has no
# systemd, so its own start and kill stand in for systemctl.

# section PAGE [HEADING]: the text below that heading, or the whole page.
section() {
    awk -v wanted="${2:-}" '/^## / { inside = substr($0, 4) == wanted }
        inside || wanted == ""' "$CHECKOUT/docs/$1.md"
}

# examples PAGE [HEADING]: the commands of its indented and shell blocks. In a
# block with prompts, the other lines are output.
examples() {
    section "$@" | awk '
        /^```/ { fenced = !fenced; shell = /^```(sh|console)$/; prompts = 0; next }
        fenced ? !shell : !sub(/^    /, "") { if (!fenced && NF) prompts = 0; next }
        sub(/^\$ /, "") { prompts = 1; print; next }
        !prompts && NF'
}

# listing PAGE FILE: the block that is fenced under that file's name.
listing() {
    section "$1" | sed -n "/^\`\`\`$2\$/,/^\`\`\`\$/{//!p}"
}

nodes_are_ready() {
    prints '' as root sinfo --noheader --Node --states=unknown,down,drain &&
        prints '' as root sinfo --noheader --Node --dead
}

pool_is_ready() {
    as root hotgres info --json | jq -e '.controller and
        .agents.connected == .agents.configured and all(.fabrics[]; .up)'
}

# reload HOST DAEMON: until it serves again.
reload() {
    local log=$HOTGRES_LAB/log/${2/agent/agent-$1}.log before
    before=$(grep -c 'reloaded /etc' "$log") || true
    on "$1" kill -HUP "$(lab pid "$2" "$1")" &&
        wait_for prints $((before + 1)) grep -c 'reloaded /etc' "$log"
}

# systemctl_on HOST WORD...
systemctl_on() {
    local host=$1 daemon=${*: -1}
    daemon=${daemon#hotgres-}
    case $2 in
    reload)
        reload "$host" "$daemon"
        return
        ;;
    restart) lab kill "$daemon" "$host" ;;
    enable) ;;
    *) return 1 ;;
    esac
    lab start "$daemon" "$host"
}

# A person types the next command only after the daemons have found each other.
settle() {
    wait_for nodes_are_ready
    if grep -q '^PrEpPlugins=.*hotgres' "$HOTGRES_LAB/etc/slurm/slurm.conf"; then
        wait_for pool_is_ready
    fi
}

# follow PAGE [HEADING]: "sudo" is root and all else alice. A command runs on
# the controller, unless it ends in "# on each node".
follow() {
    local commands command hosts host user unsettled=''
    mapfile -t commands < <(examples "$@")
    ((${#commands[@]}))
    for command in "${commands[@]}"; do
        echo "\$ $command"
        hosts=(ctl) user=alice
        [[ $command != *'# on each node' ]] || hosts=(n1 n2)
        [[ $command != 'sudo '* ]] || user=root command=${command#sudo }
        if [[ $command == systemctl* ]]; then
            unsettled=1 command=${command%%#*}
            for host in "${hosts[@]}"; do
                # shellcheck disable=SC2086 # its words
                systemctl_on "$host" ${command#systemctl}
            done
            continue
        fi
        [[ ! $unsettled ]] || settle
        unsettled=''
        for host in "${hosts[@]}"; do
            as "$user" --on "$host" bash -eo pipefail -c "$command" </dev/null
        done
        # A job stays for a minute if slurmd is restarted while it completes.
        [[ ! $command =~ sbatch|srun|salloc|selftest ]] || wait_for queue_is_empty
    done
    [[ ! $unsettled ]] || settle
}

# stock_lab_up [OPTION...]: the manual's site, before it has heard of hotgres.
stock_lab_up() {
    lab_up --nodes 2 --bare --slurm-conf PluginDir= --slurm-conf PrEpPlugins= \
        --slurm-conf GresTypes= --slurm-conf TaskPlugin=task/none \
        --slurm-conf NodeName=n1 --slurm-conf NodeName=n2 \
        --cgroup-conf ConstrainDevices=no "$@"
    rm "$HOTGRES_LAB"/etc/{hotgres/hotgres,slurm/gres,slurm/plugstack}.conf
    on ctl sed -i 's/ fabric$/& eem/' /etc/hosts
}
