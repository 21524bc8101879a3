#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# The judge of the other tests: the simulator, with this file as its only client.
# shellcheck disable=SC2016 # commands for a shell in the lab

load helpers

# eem METHOD PATH [CURL-ARGUMENT...]
eem() {
    on ctl curl --silent --fail-with-body --request "$1" "${@:3}" \
        "http://fabric:30500/eem/$2"
}

# card NUMBER: the id of that GPU. Two other cards come before the GPUs.
card() {
    printf 'devices/0x02000001%04x' $(($1 + 2))
}

# attach GPU-NUMBER NODE-NUMBER [CURL-ARGUMENT...]
attach() {
    eem PUT "$(card "$1")/group_id" --json "{\"group_id\": \"$((100 + $2))\"}" \
        "${@:3}"
}

detach() {
    eem DELETE "$(card "$1")/group_id"
}

sysfs() {
    echo "/sys/bus/pci/devices/$(fabric ".devices[$1].address")"
}

# let_go GPU-NUMBER NODE
let_go() {
    on "$2" sh -c 'echo 1 >"$0/remove"' "$(sysfs "$1")"
}

rescan() {
    on "$1" sh -c 'echo 1 >/sys/bus/pci/rescan'
}

query() {
    eem GET "$1" | jq -cr "$2"
}

@test "the API lists cards as ExpEther does, and wants its password" {
    lab_up --bare --nodes 2 --pool a100:2 --auth
    run -22 eem GET api_version
    assert_contains "$output" '"code": "40100"'
    password=$(<"$HOTGRES_LAB/etc/hotgres/fabric.password")
    on ctl sh -c 'echo "user = hotgres:$0" >.curlrc' "$password"

    prints '["string"]' query devices/detail '[.. | scalars | type] | unique'
    prints '["0x10802","0x30200","0x30200","0x60400"]' \
        query 'devices/detail?status=eeio' '[.devices[].pcie_class_code] | sort'
    attach 1 2
    prints '[{"id":"0x020000010003"}]' \
        query 'devices?status=eeio&group_id=102' .devices
    let_go 1 n2
    detach 1
    prints 4093 query "$(card 1)" .device.group_id
    prints '["0","down","02:00:00:01:00:03"]' \
        query devices/0x020000000002 '[.device.downstream_ports[0][]]'
    run -22 attach 0 3
    run -22 eem GET devices/0x0200000100
    assert_contains "$output" '"code": "40400"'

    lab fault unconfigure n1
    prints 4094 query devices/0x020000000001 .device.group_id
    eem PUT devices/0x020000000001/group_id
    prints 16 query devices/0x020000000001 .device.group_id
}

@test "a GPU arrives and leaves as on a real kernel" {
    lab_up --bare --nodes 2
    on n1 sh -ec 'cc -x c -o /tmp/listen - -ludev' <<'END'
#include <libudev.h>
#include <poll.h>
#include <stdio.h>
int main(void)
{
    struct udev_monitor *m = udev_monitor_new_from_netlink(udev_new(), "kernel");
    udev_monitor_filter_add_match_subsystem_devtype(m, "pci", NULL);
    udev_monitor_enable_receiving(m);
    struct pollfd p = {udev_monitor_get_fd(m), POLLIN};
    for (puts("ready"); !fflush(stdout) && poll(&p, 1, -1) > 0;) {
        struct udev_device *d = udev_monitor_receive_device(m);
        printf("%s %s\n", udev_device_get_action(d), udev_device_get_sysname(d));
    }
}
END
    on n1 sh -c '/tmp/listen >/home/events 2>&1 &'
    wait_for prints ready cat "$HOTGRES_LAB/home/events"
    attach 5 2
    lab fault ports n1 11
    attach 3 1
    prints /sys/devices/pci0000:10/0000:10:00.0/0000:11:00.0/0000:12:0b.0/0000:1e:00.0 \
        on n1 realpath "$(sysfs 3)"
    prints $'0x10de\n0x20b0\n0x030200' on n1 cat "$(sysfs 3)"/{vendor,device,class}
    prints /sys/bus/pci/drivers/nvidia on n1 realpath "$(sysfs 3)/driver"
    prints '666 195:0' on n1 stat -c '%a %Hr:%Lr' /dev/nvidia0
    prints "$(fabric '.devices[3].uuid')" as alice --on n1 gpus-open
    on n1 chmod 600 /dev/nvidia0
    prints '' as alice --on n1 gpus-open

    let_go 3 n1
    wait_for prints "ready$(printf '\n%s 0000:1e:00.0' add bind unbind remove)" \
        cat "$HOTGRES_LAB/home/events"
    run -1 on n1 test -e "$(sysfs 3)" -o -e /dev/nvidia0
    detach 3
    prints '[2,1,0]' fabric '[.attaches, .detaches, .violations]'
}

@test "a new GPU takes the lowest free minor, or a chosen one" {
    lab_up --bare --nodes 1
    for gpu in 0 1 2; do attach "$gpu" 1; done
    let_go 1 n1
    attach 3 1
    lab fault minors n1 9,7
    for gpu in 4 5 6; do attach "$gpu" 1; done
    prints '[0,null,2,1,9,7,3]' fabric '[.devices[:7][].minor]'
}

@test "each broken rule counts as a violation" {
    lab_up --bare --nodes 2 --pool a100:17
    attach 0 1
    attach 0 1
    assert_no_violation
    detach 0
    prints 'gpu0 pulled from n1, which held it' fabric '.reasons[]'
    detach 0

    attach 1 1
    attach 1 2
    prints 'gpu1 given to n2 while n1 had it' fabric '.reasons[1]'
    prints '' on n1 gpus-open

    let_go 1 n2
    rescan n2
    detach 1
    prints 'gpu1 pulled from n2, which held it' fabric '.reasons[2]'

    for gpu in {0..15}; do attach "$gpu" 1; done
    run -22 attach 16 1
    prints 'gpu16 sent to n1, which was full' fabric '.reasons[3]'
    prints 4 fabric .violations
    run -1 assert_no_violation
}

@test "calls run side by side, and a killed API keeps the wiring" {
    lab_up --bare --nodes 1 --attach-ms 600000
    lab fault move gpu7 n1
    for gpu in 0 1 2; do attach "$gpu" 1 3>&- & done
    wait_for prints 3 fabric .calls_in_flight
    eem GET api_version
    lab kill fabric
    run -7 eem GET api_version
    prints gpu7 wired_to n1
    prints 0 fabric .calls_in_flight
    lab start fabric
    lab pause fabric
    run -28 eem GET api_version --max-time 0.3
    lab resume fabric
    prints 101 query "$(card 7)" .device.group_id
}

@test "calls stall, fail and land late" {
    lab_up --bare --nodes 2
    lab fault stall call=attach host=n2
    attach 0 1
    run -28 attach 1 2 --max-time 2
    wait_for log_has fabric 'fault stall strikes'
    lab fault clear stall
    lab fault error device=gpu2 status=503 times=1
    run -22 attach 2 2
    assert_contains "$output" 50300
    wait_for prints 0 fabric .calls_in_flight
    prints '' wired_to n2
    attach 2 2

    lab fault slow device=gpu3
    lab fault late device=gpu4
    run -28 attach 3 2 --max-time 2
    wait_for log_has fabric 'fault slow strikes'
    run -22 attach 4 2
    prints gpu2 wired_to n2
    lab fault clear
    wait_for prints 'gpu2 gpu3 gpu4' wired_to n2
    run -1 lab fault stall host=n9
    assert_contains "$output" 'bad setting: host=n9'
}

@test "replies are garbled after the call took effect" {
    lab_up --bare --nodes 1
    lab fault no-reply times=1
    run -52 attach 0 1
    lab fault empty times=1
    prints '' attach 1 1
    lab fault nonsense times=1
    assert_contains "$(attach 2 1)" '<html>'
    prints 'gpu0 gpu1 gpu2' wired_to n1
    lab fault missing-fields call=read times=1
    prints '[["id"]]' query devices/detail '[.devices[] | keys] | unique'
    lab fault huge times=1
    run -63 eem GET devices --max-filesize 100M
}

@test "devices arrive badly, or not at all" {
    lab_up --bare --nodes 1
    lab fault unseen device=gpu0
    lab fault needs-rescan device=gpu1
    lab fault late-driver device=gpu2
    lab fault no-bar device=gpu3
    lab fault unset-bar device=gpu4
    lab fault no-uuid device=gpu5
    for gpu in {0..5}; do attach "$gpu" 1; done
    prints '[false,false,true,null]' fabric '.devices | [.[:3][].held, .[2].minor]'
    rescan n1
    wait_for prints '[false,true]' fabric '[.devices[:2][].held]'
    prints '0x0000000000000000 0x0000000000000000 0x0000000000000000' \
        on n1 sed -n 2p "$(sysfs 3)/resource"
    prints '0x0000000000000000 0x0000000fffffffff 0x000000002014220c' \
        on n1 sed -n 2p "$(sysfs 4)/resource"
    assert_contains "$(on n1 gpus-open)" unknown
    lab fault clear
    prints 4 fabric '.devices[2].minor'
    lab fault late-driver ms=50
    attach 6 1
    wait_for prints 5 fabric '.devices[6].minor'
}

@test "removals hang, and people pull, move and add devices" {
    lab_up --bare --nodes 2 --pool a100:2
    attach 0 1
    lab fault stuck-removal device=gpu0
    on n1 sh -c '(echo 1 >"$0/remove"; touch /tmp/done) >/dev/null 2>&1 &' \
        "$(sysfs 0)"
    wait_for on n1 sh -c 'grep -qs wait_for_partner /proc/[0-9]*/wchan'
    prints true fabric '.devices[0].held'
    lab fault clear
    wait_for on n1 test -e /tmp/done
    detach 0

    attach 1 1
    lab fault pull device=gpu1
    prints '' on n1 gpus-open
    prints down query "$(card 1)" .device.eesv_connection_status
    lab fault clear pull
    lab fault move gpu1 n2
    prints "$(fabric '.devices[1].uuid')" on n2 gpus-open
    prints gpu2 lab fault add h100
    prints 0x2330 query "$(card 2)" .device.pcie_device_id
    assert_no_violation
}
