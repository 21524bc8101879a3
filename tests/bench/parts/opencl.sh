# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What hotgres bench and the workloads find in the lab: PoCL on this CPU.

lab hotgres up --nodes 2 --pool a100:2

# take WHAT UNIT FILTER: a row from the last report.
take() {
    sample "${1//[^a-z0-9]/}$2" jq "$3" "$WORK/report"
    row "PoCL, $1" "${2/_//}" "${1//[^a-z0-9]/}$2"
}

lab hotgres run --user alice -- hotgres bench gpu0 --no-record --json >"$WORK/report"
take 'bench: arithmetic' GFLOP_s '.devices[0].gflops'
take 'bench: memory' GB_s '.devices[0].mem_gbs'
take 'bench: copy to the device' GB_s '.devices[0].h2d_gbs'
take 'bench: copy from the device' GB_s '.devices[0].d2h_gbs'
take 'bench: latency to the device' us '.devices[0].h2d_us'
take 'bench: latency from the device' us '.devices[0].d2h_us'

scale=$(size 18 8)
for nodes in '1 node' '2 nodes'; do
    lab hotgres run --user alice -- srun -Q --nodes="${nodes% *}" --gres=gpu:1 \
        --mpi=pmix hotgres-workload bfs --scale "$scale" --json >"$WORK/report"
    take "bfs at scale $scale on $nodes" MTEPS '.harmonic_mean_TEPS / 1e6'
    take "bfs on $nodes: communication" % '.communication_share * 100'
done
