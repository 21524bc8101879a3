# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# One check of a lender's three sensors, and the owner's return.

lab hotgres up --nodes 3 --pool a100:1 --reach n1,n2 --desktop n2 \
    --workstation n3 --hotgres-conf 'lender n2.lend=on' \
    --hotgres-conf 'lender n3.lend=on'
home=$WORK/lab-hotgres/home

lock() {
    lab hotgres run --on "$1" -- lab-session 1 alice LockedHint=true
}

# borrow NODE: starts a job, and returns once it runs.
borrow() {
    rm -f "$home"/bob/{running,signalled}."$1"
    job=$(lab hotgres run --user bob -- sbatch --parsable -w "$1" --gres=gpu:1 \
        --gpu-lent "$INSIDE/borrower")
}

# unlock NODE: prints when logind's signal crossed the bus, in seconds.
unlock() {
    lab hotgres run --on "$1" -- "$INSIDE/unlock"
}

since() {
    awk -v began="$1" '{ print ($1 - began) * 1000; exit }' "$2"
}

for ((round = 0; round < $(size 5 1); round++)); do
    lock n2
    lock n3
    borrow n1
    jobs=("$job")
    borrow n3
    jobs+=("$job")
    await test -e "$home/bob/running.n1" -a -e "$home/bob/running.n3"
    ((round)) || sample check lab hotgres run --on n3 -- "$INSIDE/idle-check" \
        "$(size 300 3)" "$(<"$home/bob/running.n3")"
    for pair in n3:n3 n2:n1; do
        began=$(unlock "${pair%:*}")
        await test -s "$home/bob/signalled.${pair#*:}"
        sample "${pair%:*}" since "$began" "$home/bob/signalled.${pair#*:}"
    done
    lab hotgres run -- scancel "${jobs[@]}"
done
row 'One idle check: logins, video memory and CPU' ms check 'median <= 5'
row "Owner's return to the job's signal, in a workstation" ms n3 'p99 <= 100'
row "Owner's return to the job's signal, on another node" ms n2 'p99 <= 100'
