# SPDX-License-Identifier: GPL-2.0-or-later
#
# Sums up "WAIT GPUS SUBMIT START END" lines, shortest wait first, as lines of
# "MEASURE<tab>VALUE". GPU use is that while jobs arrive.

{
    wait[NR] = $1 / 60
    total += wait[NR]
    leased += $2
    if ($2 > 1) {
        multi++
        multi_total += wait[NR]
        multi_longest = wait[NR]
    }
    if ($4 < period)
        busy += $2 * (($5 < period ? $5 : period) - $4)
}

function show(measure, value, known) {
    print measure "\t" (known ? sprintf("%.1f", value) : "-")
}

END {
    show("Mean wait, min", total / NR, 1)
    show("p95 wait, min", wait[NR - int(NR / 20)], 1)
    show("Mean wait of multi-GPU jobs, min", multi ? multi_total / multi : 0, multi)
    show("Longest wait of a multi-GPU job, min", multi_longest, multi)
    show("GPU use, %", 100 * busy / (gpus * period), 1)
    print "Attaches\t" attaches
    show("Attaches avoided, %", leased ? 100 - 100 * attaches / leased : 0,
         leased && attaches != "-")
}
