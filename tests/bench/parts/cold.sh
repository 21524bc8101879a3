# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A start whose every GPU must first be taken from another node, on a fabric
# that takes 300 ms, against stock Slurm and against a site's script.

# Makes a lab with a fabric into stock Slurm with the script.
script_up() {
    local dir=$WORK/lab-script group id url
    lab script up --bare --nodes 1 --slots 16 --pool a100:16 --attach-ms 300 \
        --slurm-conf PluginDir= --slurm-conf PrEpPlugins= \
        --slurm-conf "Prolog=$SITE/curl" --slurm-conf "Epilog=$SITE/curl"
    : >"$dir/etc/slurm/plugstack.conf"
    # shellcheck disable=SC2016 # for the shell in the lab
    lab script run --on n1 -- bash -ec 'mkdir /dev/hotgres
        for n in {0..15}; do mknod /dev/hotgres/slot$n c 60 $n; done'
    url=$(sed -n 's/^url = //p' "$dir/etc/hotgres/hotgres.conf")
    lab script run -- curl --silent --noproxy '*' "$url/devices/detail" >"$WORK/cards"
    group=$(jq -r '.devices[] | select(.status == "eesv").group_id' "$WORK/cards")
    mkdir -p "$dir/home/site/free"
    for id in $(jq -r '.devices[] | select(.pcie_vendor_id == "0x10de").id' "$WORK/cards"); do
        : >"$dir/home/site/free/$id"
    done
    echo "URL=$url; declare -A GROUP=([n1]=$group)" >"$dir/home/site/site.conf"
    lab script start slurmctld
    lab script start slurmd n1
    await all_idle script
}

# time_script FORM GPUS
time_script() {
    local before
    before=$(attaches script)
    echo "FORM=$1" >>"$WORK/lab-script/home/site/site.conf"
    start_time script alice --gres="gpu:$2"
    expect_attaches script $((before + $2))
}

# time_cold SIDE NODES GPUS: a job on n5 first gathers the whole pool there.
time_cold() {
    local before options=(--nodes="$2" --nodelist="n[1-$2]" --gres="gpu:$3")
    if [[ $1 == stock ]]; then
        start_time stock alice "${options[@]}"
        return
    fi
    start_time hotgres alice --nodelist=n5 --gres=gpu:16 >/dev/null
    before=$(attaches hotgres)
    start_time hotgres alice "${options[@]}"
    expect_attaches hotgres $((before + $2 * $3))
}

lab hotgres up --nodes 5 --slots 16 --pool a100:16 --attach-ms 300
lab stock up --nodes 5 --slots 16 --stock
script_up
for shape in $(size '1x1 1x8 1x16 2x8 4x1 4x4' 1x8); do
    nodes=${shape%x*} gpus=${shape#*x}
    for round in $(seq "$(size 11 1)"); do
        for side in $(in_turn "$round" hotgres stock); do
            sample "$side-$shape" time_cold "$side" "$nodes" "$gpus"
        done
        [[ $shape == 1x8 ]] || continue
        sample background time_script background "$gpus"
        ((round > 3)) || sample serial time_script serial "$gpus"
    done
    row "Cold start, nodes x GPUs = $nodes x $gpus" ms "hotgres-$shape" \
        'excess <= 340' stock "stock-$shape"
done
row 'Cold start, nodes x GPUs = 1 x 8' ms hotgres-1x8 speedup 'backgrounded script' background
row 'Cold start, nodes x GPUs = 1 x 8' ms hotgres-1x8 speedup 'serial script' serial
