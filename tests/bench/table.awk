# SPDX-License-Identifier: GPL-2.0-or-later
#
# Turns a part's rows into Markdown, and judges each against its target. A row
# has: what, unit, count, median, p99, baseline, count, median, p99, target.

function figure(x) {
    return sprintf(x >= 100 || x == int(x) ? "%.0f" : x >= 10 ? "%.1f" : \
                   x >= 0.1 || x < 0 ? "%.2f" : "%.3f", x)
}

function side(count, median, p99) {
    return figure(median) " " $2 " (" (count > 1 ? figure(p99) ", " count : "1 run") ")"
}

function measured(name) {
    if (name == "median" || name == "p99")
        return name == "p99" ? $5 : $4
    if (name == "excess")
        return $4 - $8
    if (name == "speedup")
        return $4 ? $8 / $4 : "none"
    return $8 ? $4 / $8 : "none"
}

function worded(name, value) {
    if (value == "none")
        return ""
    if (name == "median" || name == "p99")
        return (name == "p99" ? "p99 " : "") figure(value) " " $2
    if (name == "excess")
        return (value < 0 ? "" : "+") figure(value) " " $2
    # A near miss must not be rounded to its target.
    near = value != target[3] && sprintf("%.2f", value) + 0 == target[3]
    return sprintf(near ? "%.3f x%s" : "%.2f x%s", value,
                   name == "speedup" ? " faster" : "")
}

BEGIN { FS = "\t" }

!/^#/ {
    if (!split($10, target, " "))
        target[1] = $6 ? "ratio" : "median"
    value = measured(target[1])
    met = value != "none" &&
        (target[2] == "<=" ? value <= target[3] + 0 : value >= target[3] + 0)
    printf "| %s | %s | %s | %s | %s | %s |\n", $1, side($3, $4, $5),
        $6 ? $6 ": " side($7, $8, $9) : "", worded(target[1], value),
        target[2] ? (target[2] == "<=" ? "at most " : "at least ") \
            worded(target[1], target[3] + 0) : "",
        !target[2] ? "" : met ? "yes" : "**no**"
}
