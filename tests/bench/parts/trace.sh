# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Alibaba's GPU trace of 2023 at 90% load: as it is, on nodes whose CPUs and
# memory never run short, and with every second one-GPU job widened to 2, 4 or 8.
# The replay's clock waits for Slurm, so the three can share the machine.

source=${ALIBABA_TRACE:-$CHECKOUT/../shared/data/alibaba-gpu-v2023/openb_pod_list_default.csv}
if [[ ! -r $source ]]; then
    say "skipping the trace: set ALIBABA_TRACE to openb_pod_list_default.csv"
    exit 0
fi

# CPUs and memory grow with the GPUs, up to their share of a node.
widen() {
    awk -F , -v OFS=, 'function least(a, b) { return a < b ? a : b }
        NR > 1 && $3 == 1 && ++singles % 2 == 0 {
            $3 = 2 ^ (1 + singles % 3)
            $4 = least($4, 12) * $3
            $5 = least($5, 49152) * $3
        }
        1'
}

# replay NAME FILE JOBS OPTION...
replay() {
    "$CHECKOUT/contrib/replay/hotgres-replay" --load 90 --longest 14400 \
        --skip 4500 --jobs "$(size "$3" 50)" --seconds "$(size 100 3)" \
        --output "$WORK/$1" "${@:4}" "$WORK/$2" >/dev/null
}

# cause NAME WHAT COUNT
cause() {
    sample "$1-$2" echo "$3"
    row "$1: attaches, $2" calls "$1-$2"
}

# rows NAME: each cell of its summary is the series NAME-ROW-COLUMN.
rows() {
    local first scattered elsewhere
    awk -F '\t' -v stem="$WORK/samples/$1" 'NR > 1 {
        for (i = 2; i <= NF; i++)
            print $i >(stem "-" (NR - 1) "-" (i - 1))
    }' "$WORK/$1/summary.tsv"
    row "$1: mean wait" min "$1-1-2" '' 'fixed GPUs' "$1-1-1"
    row "$1: p95 wait" min "$1-2-2" '' 'fixed GPUs' "$1-2-1"
    row "$1: mean wait of multi-GPU jobs" min "$1-3-2" '' 'fixed GPUs' "$1-3-1"
    row "$1: longest wait of a multi-GPU job" min "$1-4-2" '' 'fixed GPUs' "$1-4-1"
    row "$1: GPU use" % "$1-5-2" '' 'fixed GPUs' "$1-5-1"
    row "$1: attaches avoided" % "$1-7-2" 'median >= 90' 'no steering' "$1-7-3"
    row "$1: attaches" calls "$1-6-2" 'ratio <= 0.5' 'no steering' "$1-6-3"
    (($(jq '.events | length' "$WORK/$1/history.json") < 10000)) ||
        { say "$1: the history is cut short, so causes are left out" && return; }
    { read -r first && read -r scattered && read -r elsewhere; } \
        < <(jq -f "$BENCH/attaches.jq" "$WORK/$1/history.json")
    cause "$1" "a GPU's first" "$first"
    cause "$1" 'no node had enough idle GPUs' "$scattered"
    cause "$1" 'the job did not start on the node with most' "$elsewhere"
}

"$CHECKOUT/contrib/replay/from-alibaba" "$source" >"$WORK/trace.csv"
widen <"$WORK/trace.csv" >"$WORK/mix.csv"
replays=()
replay Trace trace.csv 2000 &
replays+=($!)
replay 'Trace, ample CPUs' trace.csv 2000 --cpus 256 --memory 1024 &
replays+=($!)
replay Mix mix.csv 1000 &
replays+=($!)
wait_all "${replays[@]}"
rows Trace
rows 'Trace, ample CPUs'
rows Mix
