# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# alice and her lending nodes, for files that "load helpers" and "load jobs".

# A job that notes each SIGTERM. Given "stubborn", it goes on, as does a process
# that it has cut loose. Otherwise it exits as if all were well.
write_borrower() {
    cat >"$HOTGRES_LAB/home/borrow" <<'END'
#!/bin/bash
trap 'echo TERM >>signalled.$SLURM_JOB_ID; [[ $1 == stubborn ]] || exit 0' TERM
[[ $1 != stubborn ]] || (trap '' TERM && setsid --fork sleep 6543)
mkdir -p /tmp/vram && echo 30000 >/tmp/vram/$$
echo $(gpus-open) >>started.$SLURM_JOB_ID
until [[ -e /home/release.$SLURM_JOB_ID ]]; do sleep 0.3 & wait; done
END
    chmod +x "$HOTGRES_LAB/home/borrow"
}

# borrow NODE [stubborn]: prints the id of bob's job.
borrow() {
    submit bob -w "$1" --gres=gpu:1 --gpu-lent /home/borrow "${2:-}"
}

was_signalled() {
    [[ -s $HOTGRES_LAB/home/bob/signalled.$1 ]]
}

# session NODE ID USER [PROPERTY=VALUE...]
session() {
    on "$1" lab-session "${@:2}"
}

owner_leaves() {
    session "$1" 1 alice LockedHint=true
}

owner_returns() {
    session "$1" 1 alice LockedHint=false
}

# shows DEVICE 'STATE HOST[: REASON]'
shows() {
    prints "$2" devices ".devices[] | select(.name == \"$1\") |
        \"\\(.state) \\(.host)\" + if .reason then \": \" + .reason else \"\" end"
}

# can_open USER NODE
can_open() {
    [[ $(as "$1" --on "$2" gpus-open) ]]
}

# has_no_process USER NODE
has_no_process() {
    prints 0 on "$2" sh -c "pgrep -u $1 | wc -l"
}

# wait_requeued JOB TIMES
wait_requeued() {
    wait_for prints "PENDING $2" eval \
        "echo \$(job_state $1) \$(job_field $1 RestartCnt)"
}
