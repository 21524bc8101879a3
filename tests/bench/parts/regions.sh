# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# libhotgres between two nodes, beside its transport: TCP between containers,
# and verbs between guests, where the processor and the NIC are emulated.

# measure TRANSPORT WORDS ROUNDS: in the lab of that name.
measure() {
    cp "$BUILD/tests/bench/regions" "$WORK/lab-$1/home"
    lab "$1" run --user alice -- env "HOTGRES_TRANSPORT=$1" \
        srun --mpi=pmix --nodes=2 /home/regions "$3" |
        awk -v stem="$WORK/samples/$1-" '{ print $2 >(stem $1) }'
    lab "$1" down
    row "Shared page, first access, $2" us "$1-fetch" 'ratio <= 1.5' \
        'bare 4 KiB read' "$1-read"
    row "Shared lock, $2" us "$1-lock" '' 'bare round trip' "$1-trip"
    row "Barrier of two ranks, $2" us "$1-barrier" '' 'bare round trip' "$1-trip"
}

flock "$BUILD" make -s -C "$BUILD" tests/bench/regions
lab tcp up --nodes 2
measure tcp TCP "$(size 50 1)"
lab verbs up --vm --nodes 2
for node in n1 n2; do
    lab verbs run --on "$node" -- /mnt/checkout/contrib/lab/vm/soft-roce
done
measure verbs 'emulated verbs' "$(size 10 1)"
