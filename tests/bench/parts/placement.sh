# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# The placement library alone, choosing among all of 32,768 devices.

flock "$BUILD" make -s -C "$BUILD" tests/bench/decide

# decide MODE DEVICES WORDS
decide() {
    "$BUILD/tests/bench/decide" "$1" "$2" "$(size 1000 3)" >"$WORK/samples/$1$2"
    row "Placement among 32,768 devices: $3" ms "$1$2" 'p99 <= 1'
}

decide near 1 '1 GPU'
decide near 8 '8 GPUs'
decide near 16 '16 GPUs'
decide required 8 '8 GPUs of one peer group'
decide spread 8 '8 GPUs, spread'
