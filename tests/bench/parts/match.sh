# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A match over 32,768 devices in the broker's core, and what an offer adds to a
# warm start.

flock "$BUILD" make -s -C "$BUILD" tests/bench/match
"$BUILD/tests/bench/match" 32768 "$(size 100 2)" \
    "vram_gb >= 40 and (h2d_gbs > 3 or type == 'h100')" gflops >"$WORK/samples/match"

lab hotgres up --nodes 1
declare -A wishes=([picky]='--gpu-require=link_width > 0' [plain]=--quiet)
start_time hotgres alice --gres=gpu:8 >/dev/null
for round in $(seq "$(size 40 2)"); do
    for side in $(in_turn "$round" picky plain); do
        sample "$side" start_time hotgres alice --gres=gpu:8 "${wishes[$side]}"
    done
done
row "Warm start, 8 GPUs, with \`--gpu-require\`" ms picky '' without plain
row 'A ranked match over 32,768 measured devices' ms match 'median <= 50'
