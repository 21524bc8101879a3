# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What a circuit carries, in the bytes of its frames. All traffic goes through
# n1, n2 - sw1 - spine1 - sw2 - n3, n4, whose cables have rates of their own.

MBIT=50 ASKED=20 LENGTH=$(size 2 1)

# On the first node it floods its peer, and on the second it counts.
# shellcheck disable=SC2016 # for the shell in the job
TASK='if [ "$SLURM_NODEID" = 1 ]; then exec lab-traffic count "$0"; fi
    exec lab-traffic flood "$(jq -r ".circuits[0].peer_address" "$HOTGRES_MAP")" "$1"'

# pair USER NODES COUNT-SECONDS FLOOD-SECONDS [OPTION...]
pair() {
    lab net run --user "$1" -- timeout 60 srun -Q -w "$2" --gres=gpu:1 \
        --fabric-topology=ring "${@:5}" sh -c "$TASK" "$3" "$4"
}

bare() {
    lab net run --on n1 -- lab-traffic flood 192.0.2.3 $((LENGTH + 1)) &
    lab net run --on n3 -- lab-traffic count "$LENGTH"
    wait $!
}

share_of_asked() {
    pair alice n1,n3 "$LENGTH" $((LENGTH + 2)) --fabric-bandwidth=${ASKED}M |
        awk -v asked=$ASKED '{ print 100 * $1 / asked }'
}

# Frames that n4 has been sent.
flooded() {
    lab net run --on n4 -- cat /sys/class/net/eth1/statistics/rx_packets
}

flood_has_passed() {
    (($(flooded) > $1))
}

lab net up --switches 2 --cable-mbit $MBIT
for node in 1 3; do
    lab net run --on n$node -- ip address add 192.0.2.$node/24 dev eth1
done
for _ in $(seq "$(size 2 1)"); do
    sample bare bare
    sample lone pair alice n1,n3 "$LENGTH" $((LENGTH + 2)) --fabric-bandwidth=${MBIT}M
done
row "A lone circuit over $MBIT Mbit/s cables" Mbit/s lone 'ratio >= 0.98' \
    'The bare cables' bare

pair bob n2,n4 1 55 >/dev/null 2>&1 &
flood=$!
await flood_has_passed 1000
for _ in $(seq "$(size 2 1)"); do
    sample share share_of_asked
done
# The figure counts only if the flood outlasted it.
await flood_has_passed $(($(flooded) + 1000))
lab net run -- scancel --user=bob
wait $flood || true
row "A $ASKED Mbit/s circuit's share of its rate, while another job floods its cables" \
    % share 'median >= 98'
