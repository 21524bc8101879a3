#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# tests/run: alone
# shellcheck disable=SC2016 # the guests' variables
#
# Real passthrough, into the guests of a guest that has an IOMMU. They are too
# slow for Slurm, so tests/vm/drive stands in for the broker.

load guests

export COMMAND_TIMEOUT=900

setup_file() {
    guests_up --nested --bare --nodes 2 --pool a100:1 --host-limit 2
    cp "$(lab build)/tests/vm/drive" "$HOTGRES_LAB/home"
    cp "$HOTGRES_LAB/etc/hotgres/hotgres.conf" "$HOTGRES_LAB/home/chain.conf"
    cat >"$HOTGRES_LAB/home/libvirt.conf" <<END
[broker]
host = ctl
[fabric hv]
driver = libvirt
url = $(awk '$1 == "n1" { print $4 }' "$HOTGRES_LAB/home/chain.conf")
timeout = 300
[hosts hv]
n1 = n1
n2 = n2
[type nvme]
pci_id = 1b36:0010
[device card]
fabric = hv
id = $(card)
END
}

card() {
    on hv cat /sys/class/nvme/nvme0/address
}

# drive CONFIGURATION ARG...
drive() {
    as hotgres /home/drive "/home/$1.conf" "${@:2}"
}

# inside GUEST COMMAND: by the shortest way.
inside() {
    on fabric ssh "$1" "$2"
}

@test "two guests use functions of one device at once, each only its own" {
    card=$(card)
    mapfile -t functions < <(drive libvirt list | awk "\$4 == \"$card\" { print \$1 }")
    assert_equal "${#functions[@]}" 2
    prints 00.0 drive libvirt attach "${functions[0]}" n1
    prints 00.0 drive libvirt attach "${functions[1]}" n2
    run -0 on hv sh -c "cd /sys/bus/pci/devices; for f in ${functions[*]}; do
        basename \$(readlink \$f/driver); readlink \$f/iommu_group; done"
    assert_equal "${lines[0]} ${lines[2]}" 'vfio-pci vfio-pci'
    [ "${lines[1]}" != "${lines[3]}" ]

    wait_for -t 300 prints a11ce000 inside n1 '/home/memory poke /dev/uio0 a11ce000'
    wait_for -t 300 prints b0b0b000 inside n2 '/home/memory poke /dev/uio0 b0b0b000'
    prints $'a11ce000\n/dev/uio0' inside n1 '/home/memory peek /dev/uio0; echo /dev/uio*'

    run -1 drive libvirt attach "${functions[0]}" n2
    assert_contains "$output" 'is in guest n1'
    run -1 drive libvirt attach "$card" n1
    assert_contains "$output" 'a guest has its function'

    drive libvirt detach "${functions[0]}" n1
    prints '/dev/uio*' inside n1 'echo /dev/uio*'
    prints b0b0b000 inside n2 '/home/memory peek /dev/uio0'
    drive libvirt detach "${functions[1]}" n2
}

# host_of DEVICE
host_of() {
    drive chain list | awk "\$1 == \"$1\" { print \$3 }"
}

@test "a device comes over the fabric to the hypervisor, and on into a guest" {
    device=$(drive chain list | awk '$2 == "1af41110" { print $1 }')
    drive chain attach "$device" n1
    prints hv fabric '.devices[0].host'
    prints n1 host_of "$device"
    on fabric /home/memory fill /dev/shm/gpu0 A
    wait_for -t 300 prints "$MEMORY_SIZE" inside n1 '/home/memory count /dev/uio0 A'
    run -1 drive chain attach "$device" n2
    assert_contains "$output" 'in guest n1'
    drive chain detach "$device" n1
    prints null fabric '.devices[0].host'

    # What a guest had when it was switched off is free again.
    drive chain attach "$device" n2
    lab kill guest n2
    prints - host_of "$device"
    drive chain attach "$device" n1
    prints n1 host_of "$device"
    assert_no_violation
}
