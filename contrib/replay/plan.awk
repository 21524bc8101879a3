# SPDX-License-Identifier: GPL-2.0-or-later
#
# Fits what read-trace prints to a cluster. It prints the lines that play takes,
# in no order, and writes "JOBS TOO_LARGE WIDENED PERIOD LOAD LENGTH" to the file
# `about`: the jobs arrive during PERIOD, and cannot be done in less than LENGTH.

function ceiling(x) { return x > int(x) ? int(x) + 1 : int(x) }
function most(a, b) { return a > b ? a : b }

BEGIN { FS = ","; jobs = 0 }

NR <= skip + 1 || (limit && jobs >= limit) { next }

{
    span = most(most(ceiling($3 / gpus), ceiling($4 / cpus)),
                most(ceiling($5 / memory), 1))
    if (span > nodes) {
        too_large++
        next
    }
    widened += $3 % span > 0
    if (!jobs++)
        first = $1
    submit[jobs] = $1 - first
    duration[jobs] = longest && $2 > longest ? longest : $2
    shape[jobs] = sprintf("%d %d %d %d", span, ceiling($3 / span),
                          most(ceiling($4 / span), 1), most(ceiling($5 / span), 1))
    work += span * ceiling($3 / span) * duration[jobs]
    last = most(last, duration[jobs])
}

# A trace that is too sparse for the load is cut into periods that are laid over
# each other, which keeps its bursts as they are. One too dense is stretched.
END {
    span = submit[jobs]
    period = percent && work ? work / (nodes * gpus * percent / 100) : span
    for (job = 1; job <= jobs; job++) {
        if (period < span)
            submit[job] %= period
        else if (span)
            submit[job] *= period / span
        printf "%.3f %.3f %s\n", submit[job], duration[job], shape[job]
    }
    period = most(period, 1)
    printf "%d %d %d %.0f %.0f %.0f\n", jobs, too_large, widened, period,
        100 * work / (nodes * gpus * period),
        most(most(period, last), work / (nodes * gpus)) >about
}
