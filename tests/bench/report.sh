# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Makes the table and the plots from the rows in docs/performance/PART.tsv. Of
# performance.md it rewrites only what is between <!-- NAME --> and <!-- end -->.

# plot PART: the rows that have a baseline and the unit of the first such row.
plot() {
    awk -F '\t' '$6 && (!unit || $2 == unit) { unit = $2; print }' \
        "$DOCS/performance/$1.tsv" >"$WORK/plot"
    [[ -s $WORK/plot ]] || return 0
    gnuplot -c "$BENCH/plot.gp" "$WORK/plot" "$(wc -l <"$WORK/plot")" \
        "$(cut -f 2 "$WORK/plot" | uniq)" >"$DOCS/performance/$1.svg"
}

print_table() {
    local part
    echo '| What | hotgres: median (p99, runs) | Baseline: median (p99, runs) | Result | Target | Met |'
    echo '|---|---|---|---|---|---|'
    for part in "${PARTS[@]}"; do
        [[ ! -e $DOCS/performance/$part.tsv ]] ||
            awk -f "$BENCH/table.awk" "$DOCS/performance/$part.tsv"
    done
}

print_runs() {
    local part
    echo '| Part | Date | Commit | Processors | Slurm | Busy before it |'
    echo '|---|---|---|---|---|---|'
    for part in "${PARTS[@]}"; do
        [[ ! -e $DOCS/performance/$part.tsv ]] ||
            sed -n "1s/^# \(.*\)/| $part | \1 |/p" "$DOCS/performance/$part.tsv"
    done
}

write_report() {
    local page=$DOCS/performance.md table runs
    table=$(print_table)
    runs=$(print_runs)
    table=$table runs=$runs awk '
        $0 == "<!-- end -->" { inside = 0 }
        !inside
        /^<!-- (table|runs) -->$/ { print ENVIRON[$2]; inside = 1 }
    ' "$page" >"$page.new"
    mv "$page.new" "$page"
}
