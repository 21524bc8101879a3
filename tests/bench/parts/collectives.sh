# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# All-reduce and all-to-all among eight nodes with two cables each. Either both
# go to a switch, and each collective has the circuits that suit it; or they
# make a ring, in which nodes forward by the shortest way.

MBIT=20 RANKS=8
declare -A BYTES=([allreduce]=$(size 3000000 100000) [alltoall]=$(size 400000 10000))
# Two circuits fill a node's cables in a ring, and seven nearly do in a mesh.
declare -A CIRCUITS=([allreduce]=ring:$MBIT [alltoall]=full:$((MBIT / 4)))

# From the first rank's start to the last one's end. The hosts share one clock.
span() {
    awk -v ranks=$RANKS 'NR == 1 || $1 < first { first = $1 } $2 > last { last = $2 }
        END { if (NR != ranks) exit 1; print last - first }'
}

# job SRUN-ARGUMENT...
job() {
    lab net run --user alice -- timeout 60 srun -Q -N $RANKS "$@" | span
}

# Of the pairs that are opposite, half go each way round.
ring_routes() {
    local ahead next=$((($1 + 1) % RANKS)) last=$((($1 + RANKS - 1) % RANKS))
    printf "address add 192.0.2.$((1 + $1))/32 dev %s\n" east west
    for ((ahead = 1; ahead < RANKS; ahead++)); do
        printf 'route add 192.0.2.%d via ' $((1 + ($1 + ahead) % RANKS))
        if ((2 * ahead < RANKS + $1 % 2)); then
            echo "192.0.2.$((1 + next)) dev east onlink"
        else
            echo "192.0.2.$((1 + last)) dev west onlink"
        fi
    done
}

lab net up --nodes $RANKS --switches 1 --cables 2 --cable-mbit $MBIT
for ((rank = 0; rank < RANKS; rank++)); do
    lab net cable "n$((1 + rank))/east" "n$((1 + (rank + 1) % RANKS))/west" $MBIT
done
for ((rank = 0; rank < RANKS; rank++)); do
    lab net run --on "n$((1 + rank))" -- sysctl -qw net.ipv4.ip_forward=1 \
        net.ipv4.conf.{all,east,west}.rp_filter=0
    ring_routes $rank | lab net run --on "n$((1 + rank))" -- ip -batch -
done

# shellcheck disable=SC2016 # for the shell in the job
DIRECT='for ((rank = 0; rank < SLURM_NTASKS; rank++)); do
        ((rank == SLURM_PROCID)) || peers+=("$rank=192.0.2.$((1 + rank))")
    done
    exec lab-traffic "$0" "$SLURM_PROCID" "$SLURM_NTASKS" "$1" "${peers[@]}"'
for name in allreduce alltoall; do
    for _ in $(seq "$(size 3 1)"); do
        sample "$name-direct" job bash -c "$DIRECT" $name "${BYTES[$name]}"
        sample $name job --gres=gpu:1 --fabric-topology="${CIRCUITS[$name]%:*}" \
            --fabric-bandwidth="${CIRCUITS[$name]#*:}M" \
            lab-collective $name "${BYTES[$name]}"
    done
done
row "All-reduce of $((BYTES[allreduce] / 1000)) kB on a ring of circuits" ms \
    allreduce 'speedup' 'A cabled ring' allreduce-direct
row "All-to-all of $((BYTES[alltoall] / 1000)) kB a pair on a full mesh of circuits" ms \
    alltoall 'speedup' 'A cabled ring' alltoall-direct
