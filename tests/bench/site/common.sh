# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What the baseline scripts share. They poll every 10 ms, and neither confine a
# GPU nor clear it.

# each COMMAND WORD...: in turn if FORM is "serial", or else all at once.
each() {
    local word job jobs=()
    for word in "${@:2}"; do
        if [[ $FORM == serial ]]; then
            "$1" "$word"
        else
            "$1" "$word" &
            jobs+=($!)
        fi
    done
    for job in "${jobs[@]}"; do
        wait "$job"
    done
}

poll() {
    local deadline=$((SECONDS + 60))
    until "$@"; do
        ((SECONDS < deadline)) || exit 1
        sleep 0.01
    done
}
