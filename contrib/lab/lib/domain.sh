# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Describes guests to libvirt. The fabric's port N is the PCI controller with
# index N + 3 and PCI device number N, on a switch like that of a host board.

# domain_address BUS SLOT
domain_address() {
    echo "<address type='pci' bus='$1' slot='$2' function='0'/>"
}

# domain_controller INDEX MODEL BUS SLOT
domain_controller() {
    echo "<controller type='pci' index='$1' model='pcie-$2'>"
    domain_address "$3" "$4"
    echo '</controller>'
}

# A nested node also has room for all of its hypervisor's own devices.
domain_switch() {
    local port count=$((HOST_LIMIT + NESTED * 2 * FUNCTIONS))
    domain_controller 1 root-port 0 20
    domain_controller 2 switch-upstream-port 1 0
    for ((port = 0; port < count; port++)); do
        domain_controller $((port + 3)) switch-downstream-port 2 "$port"
    done
}

# QEMU's switch does not isolate its ports, so a hypervisor could not give their
# devices to different guests. Root ports do; number 0 is the host bridge's.
domain_root_ports() {
    local index port
    for index in 1 2 3; do
        domain_controller "$index" root-port 0 $((19 + index))
    done
    for ((port = 1; port < HOST_LIMIT; port++)); do
        domain_controller $((port + 3)) root-port 0 "$port"
    done
    echo "<iommu model='intel'><driver caching_mode='on'/></iommu>"
}

# domain_share TAG SLOT [XML]
domain_share() {
    cat <<END
<filesystem type='mount' accessmode='passthrough' multidevs='remap'>
<source dir='/run/lab/$1'/><target dir='$1'/>${3:-}$(domain_address 0 "$2")
</filesystem>
END
}

# Prints QEMU's arguments for a kind of hot-plug, or for the hypervisor.
domain_arguments() {
    local nvme='{"driver": "nvme", "serial": "lab", "subsys": "subsystem",
        "bus": "pci.1", "sriov_max_vfs": %d, "sriov_vq_flexible": %d,
        "sriov_vi_flexible": %d}'
    case $1 in
    native | surprise)
        echo -global
        echo ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off
        ;;&
    surprise) printf '%s\n' -global \
        xio3130-downstream.power_controller_present=off ;;
    hypervisor)
        printf '%s\n' -device '{"driver": "nvme-subsys", "id": "subsystem"}' \
            -device '{"driver": "pci-testdev", "bus": "pcie.0", "addr": "0x17"}'
        # shellcheck disable=SC2059 # the format is above
        printf -- "-device\n${nvme//$'\n'/}\n" "$FUNCTIONS" \
            $((2 * FUNCTIONS)) "$FUNCTIONS"
        ;;
    esac
}

# domain_xml NAME KIND: KIND is a kind of hot-plug, or "hypervisor".
domain_xml() {
    local memory=512 ports=domain_switch type=qemu cpu=
    local options="lab_driver=$DRIVER lab_bus=02 lab_systemd=$SYSTEMD"
    # The HPET states its own rate, and follows the machine's clock. The TSC is
    # the processor's, and a kernel on a busy machine can mismeasure it.
    local clock=clocksource=hpet
    if [[ $2 == hypervisor ]]; then
        memory=$((768 + 512 * NODES)) ports=domain_root_ports
        options='lab_driver=none lab_bus=00 intel_iommu=on'
        options+=' vfio_iommu_type1.allow_unsafe_interrupts=1'
        clock=tsc=reliable # KVM derives its guests' time from it
        # QEMU emulates AMD's virtualisation, so the nodes need no second
        # emulator inside the first.
        cpu="<cpu><model>qemu64</model><feature name='svm'/><feature name='npt'/></cpu>"
    elif ((NESTED)); then
        type=kvm memory=384 clock=tsc=reliable
    fi
    cat <<END
<domain type='$type' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>
<name>$1</name><memory unit='MiB'>$memory</memory><vcpu>1</vcpu>
<os><type arch='x86_64' machine='q35'>hvm</type>
<kernel>/usr/lib/lab/vmlinux</kernel><initrd>/usr/lib/lab/initramfs</initrd>
<cmdline>console=ttyS0 quiet mitigations=off cryptomgr.notests $clock \
tsc_early_khz=$TSC_KHZ \
no_timer_check nosoftlockup ipv6.disable=1 lab_host=$1 $options</cmdline></os>
<features><acpi/></features>$cpu
<devices>
<emulator>/usr/bin/qemu-system-x86_64</emulator>
<controller type='usb' model='none'/><memballoon model='none'/>
<controller type='pci' index='0' model='pcie-root'/>
$("$ports")
$(domain_share system 24 '<readonly/>')
$(domain_share share 25)
<interface type='bridge'><source bridge='guests'/><model type='virtio'/>
<driver name='qemu'/><rom enabled='no'/>$(domain_address 0 26)</interface>
<serial type='file'>
<source path='/var/log/lab/console-$1.log' append='on'/></serial>
<serial type='unix'><source mode='bind' path='/run/lab/$1.serial'/></serial>
</devices>
<qemu:commandline>
$(domain_arguments "$2" | sed "s|.*|<qemu:arg value='&'/>|")
</qemu:commandline>
</domain>
END
}
