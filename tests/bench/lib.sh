# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What the parts share: labs by name, series of samples, and rows of the table.
# shellcheck disable=SC2034 # for the parts

# Where the labs' hosts see these directories.
INSIDE=/mnt/checkout/tests/bench/inside
SITE=/mnt/checkout/tests/bench/site

say() {
    echo "bench: $*" >&2
}

die() {
    say "$@"
    exit 1
}

# size FULL QUICK
size() {
    if [[ $QUICK ]]; then echo "$2"; else echo "$1"; fi
}

# lab NAME ARG...
lab() {
    HOTGRES_LAB=$WORK/lab-$1 "$CHECKOUT/contrib/lab/hotgres-lab" "${@:2}"
}

clean_up() {
    local dir
    for dir in "$WORK"/lab-*; do
        [[ ! -e $dir ]] || lab "${dir##*/lab-}" down
    done
    rm -rf "$WORK"
}

# in_turn ROUND WORD...: prints the words, starting with another each round.
in_turn() {
    local first=$(($1 % ($# - 1)))
    shift
    echo "${@:first+1}" "${@:1:first}"
}

# Waits for the jobs with these ids, and fails if one did.
wait_all() {
    local job status=0
    for job; do
        wait "$job" || status=1
    done
    return $status
}

# await COMMAND...
await() {
    local deadline=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < deadline)) || die "gave up waiting for: $*"
        sleep 0.2
    done
}

all_idle() {
    [[ $(lab "$1" run -- sinfo --noheader --format=%T) == idle ]]
}

# sample SERIES COMMAND...: adds what the command prints.
sample() {
    "${@:2}" >>"$WORK/samples/$1"
}

# start_time LAB USER SRUN-OPTION...
start_time() {
    lab "$1" run --user "$2" -- "$INSIDE/first-instruction" "${@:3}"
}

attaches() {
    lab "$1" fabric | jq .attaches
}

# expect_attaches LAB COUNT: a sample counts only if it was what it claims.
expect_attaches() {
    local found
    found=$(lab "$1" fabric | jq -r '"\(.attaches) \(.violations)"')
    [[ $found == "$2 0" ]] ||
        die "expected $2 attaches and no violation in $1, but found $found"
}

# crowd_start LAB ARG...: see crowd/main.c.
declare -A CROWD_IN CROWD_OUT
crowd_start() {
    local dir=$WORK/lab-$1 in out
    cp "$BUILD/tests/bench/crowd/crowd" "$dir/home"
    mkfifo "$WORK/$1".{in,out}
    # shellcheck disable=SC2016 # for the shell in the lab
    (lab "$1" run -- sh -c 'exec /home/crowd "$@" 2>/var/log/lab/crowd.log' - \
        "${@:2}") <"$WORK/$1.in" >"$WORK/$1.out" 2>/dev/null &
    exec {in}>"$WORK/$1.in" {out}<"$WORK/$1.out"
    CROWD_IN[$1]=$in CROWD_OUT[$1]=$out
    crowd_listen "$1"
}

# Adds each MEASURE to the series LAB-MEASURE.
crowd_listen() {
    sed -u '/^done$/q' <&"${CROWD_OUT[$1]}" >"$WORK/answer"
    grep -qx 'done' "$WORK/answer" ||
        die "$(grep -v -e ' has left: ' -e connected$ "$WORK/lab-$1/log/crowd.log" | tail -n 5)"
    awk -v stem="$WORK/samples/$1-" 'NF == 2 { print $2 >>(stem $1) }' \
        "$WORK/answer"
}

# crowd LAB COMMAND...
crowd() {
    echo "${*:2}" >&"${CROWD_IN[$1]}"
    crowd_listen "$1"
}

# statistics SERIES: prints the count, the median and the p99 by nearest rank.
statistics() {
    sort -g "$WORK/samples/$1" | awk '{ value[NR] = $1 }
        END {
            if (!NR)
                exit 1
            printf "%d\t%f\t%f", NR,
                (value[int((NR + 1) / 2)] + value[int(NR / 2) + 1]) / 2,
                value[NR - int(NR / 100)]
        }'
}

median() {
    statistics "$1" | cut -f 2
}

# row WHAT UNIT SERIES [TARGET [BASELINE SERIES]]
#
# A target is empty, or "MEASURE <=|>= NUMBER". The measure is the median or the
# p99, or of the two medians their ratio, their excess or the speedup.
row() {
    local ours theirs=$'\t\t'
    ours=$(statistics "$3")
    [[ ! ${6:-} ]] || theirs=$(statistics "$6")
    printf '%s\t' "$1" "$2" "$ours" "${5:-}" "$theirs" >>"$WORK/rows"
    echo "${4:-}" >>"$WORK/rows"
}

# The first line of a part's rows.
describe_run() {
    local commit busy
    commit=$(git -C "$CHECKOUT" describe --always 2>/dev/null) || true
    busy=$(vmstat 1 2 | awk 'END { print 100 - $15 }')
    printf '# %s | %s | %s x %s | %s | %s%%\n' "$(date -u +%F)" \
        "$commit" "$(nproc)" \
        "$(lscpu | sed -n 's/^Model name: *//p')" \
        "$(dpkg-query -W libslurm-dev | sed 's/.*\t//; s/-.*//')" "$busy"
}
