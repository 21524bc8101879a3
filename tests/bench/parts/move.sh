# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Eight devices go from one guest to the other by native PCIe hot-plug, until
# the second guest's driver has them all, against a site's script.

count=$(size 8 1)
declare -A holder=([hotgres]=n2 [script]=n1) other=([n1]=n2 [n2]=n1)

# time_move hotgres|FORM
time_move() {
    local side=script from to
    [[ $1 != hotgres ]] || side=hotgres
    from=${holder[$side]}
    to=${other[$from]}
    holder[$side]=$to
    if [[ $side == hotgres ]]; then
        lab hotgres run -- "$INSIDE/elapsed" \
            "seq -f gpu%g 0 $((count - 1)) | xargs -P 0 -I {} hotgres move {} $to"
    else
        lab script run --on fabric -- "$INSIDE/elapsed" \
            "$SITE/virsh $1 epilog $from $count; $SITE/virsh $1 prolog $to $count"
    fi
    [[ $(lab "$side" run --on "$to" -- gpus-open | wc -l) == "$count" ]] ||
        die "$1 did not bring every device to $to"
}

options=(--vm --hotplug native --fabric libvirt --nodes 2 --pool "a100:$count")
lab script up "${options[@]}" --bare &
lab hotgres up "${options[@]}"
wait $!
lab script run --on fabric -- "$SITE/virsh" background prolog n1 "$count"
time_move hotgres >/dev/null
for round in $(seq "$(size 5 1)"); do
    for form in $(in_turn "$round" hotgres background slot-power); do
        sample "$form" time_move "$form"
    done
done
sample serial time_move serial
what="Moving $count devices between guests"
faster=$(printf '%s\n' "$(median background) background" "$(median serial) serial" |
    sort -g | sed -n '1s/.* //p')
for form in background serial slot-power; do
    target=speedup
    [[ $form != "$faster" ]] || target='speedup >= 4'
    row "$what" ms hotgres "$target" "${form/ground/grounded} script" "$form"
done
