# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Sets up a lab whose nodes are QEMU guests, under a libvirtd in the fabric's
# container. In a nested lab that runs one guest, hv, which has an IOMMU and
# runs the nodes. Its processor is emulated too, so the machine needs no KVM.

LIBVIRT_SOCKETS=/srv/libvirt
LIBVIRT_URI="qemu:///system?socket=$LIBVIRT_SOCKETS/libvirt-sock"
STAND_IN_MIB=1
FUNCTIONS=2

# The id that the stand-in device has under each driver.
declare -gA STAND_IN_ID=([uio]=1af4:1110 [nvidia]=10de:20b0 [amdgpu]=1002:740f)

vm_check_options() {
    local mode types
    if ((!VM)); then
        [[ $FABRIC_API != libvirt ]] || usage_error "--fabric libvirt needs --vm"
        [[ "$HOTPLUG $DRIVER $NESTED $SYSTEMD" == 'acpi uio 0 0' ]] ||
            usage_error "--hotplug, --driver, --nested and --systemd need --vm"
        return
    fi
    contains "$FABRIC_API" expether libvirt ||
        usage_error "--vm takes --fabric expether or libvirt"
    [[ $(uname -m) == x86_64 ]] || die "--vm needs an x86-64 machine"
    types=$(distinct "${FABRIC_GPUS[*]}")
    if ((STOCK || ${#FABRICS[@]} > 1 || ${#LOCAL_GPUS[@]})) ||
        [[ $types == *' '* ]]; then
        usage_error "--vm takes one fabric, one type, no --local and no --stock"
    fi
    for mode in ${HOTPLUG//,/ }; do
        contains "$mode" acpi native surprise ||
            usage_error "--hotplug takes acpi, native or surprise, not $mode"
    done
    [[ ${STAND_IN_ID[$DRIVER]:-} ]] ||
        usage_error "--driver takes one of ${!STAND_IN_ID[*]}"
    [[ $DRIVER == uio || $NESTED$FABRIC_API == 0expether ]] ||
        usage_error "--driver $DRIVER takes neither --nested nor libvirt"
    ((!NESTED || (HOST_LIMIT >= 2 && HOST_LIMIT <= 16))) ||
        usage_error "--nested takes a --host-limit from 2 to 16"
    read -ra VM_POOL <<<"${FABRIC_GPUS[*]}"
    [[ $NESTED$FABRIC_API != 1libvirt ]] ||
        usage_error "--nested has libvirt's devices besides the simulator's"
}

# Makes the nodes guests, before any host is booted.
vm_plan() {
    local node hypervisor=fabric
    if ((NESTED)); then
        hypervisor=hv
        mkdir "$STATE/hosts/hv"
        echo fabric >"$STATE/hosts/hv/hypervisor"
    fi
    for node in "${NODE_NAMES[@]}"; do
        echo "$hypervisor" >"$STATE/hosts/$node/hypervisor"
        # shellcheck disable=SC2004 # the array is associative
        ((!NESTED)) || POOL_TYPES[$node]+=' nvme share'
    done
    cache_layer vm qemu-system-x86 libvirt-daemon libvirt-daemon-driver-qemu \
        libvirt-clients openssh-server openssh-client netcat-openbsd kmod udev \
        nvme-cli pciutils
    kernel_prepare
    [[ $DRIVER$NESTED == uio0 ]] || cache_layer headers "linux-headers-$KERNEL"
}

vm_simulator_conf() {
    local hosts=("${NODE_NAMES[@]}") reach=${FABRIC_NODES[ee]}
    ((!NESTED)) || hosts=(hv) reach=hv
    cat <<END
[world]
attach_ms=$ATTACH_MS
detach_ms=$DETACH_MS
gpu_id=${STAND_IN_ID[$DRIVER]}
[hardware]
back_end=guest
uri=$LIBVIRT_URI
serial_ports=/run/lab
mib=$STAND_IN_MIB
END
    printf '[host %s]\n' "${hosts[@]}"
    [[ $FABRIC_API == libvirt ]] || simulator_fabric_conf ee 30500 "$reach"
}

# vm_hypervisor_settings URI: the nested hypervisor's own devices are a fabric
# too. It leaves alone what arrives in that host's ports from the simulator.
vm_hypervisor_settings() {
    local node
    cat <<END
fabric hv.driver=libvirt
fabric hv.url=$1
fabric hv.timeout=300
fabric hv.ignore=$(seq $((HOST_LIMIT + 2)) | xargs printf '0000:%02x:00.0\n' | xargs)
type nvme.pci_id=1b36:0010
type nvme.char_drivers=uio
type nvme.clear=none
type share.pci_id=1b36:0005
type share.char_drivers=uio
END
    for node in "${NODE_NAMES[@]}"; do
        echo "hosts hv.$node=$node"
    done
}

# Prints what differs from the simulator's idea of hotgres.conf.
vm_hotgres_settings() {
    local node board id=${STAND_IN_ID[$DRIVER]} number uri=$LIBVIRT_URI
    # On a busy machine, emulated kernels may need more than the default minute.
    printf 'broker.%s_timeout=300\n' attach detach
    if ((NESTED)); then
        uri="qemu+ssh://root@hv/system?socket=$LIBVIRT_SOCKETS/libvirt-sock"
        uri+="&keyfile=/etc/lab/broker-key"
        echo 'fabric ee.timeout=300'
    fi
    [[ $DRIVER != uio ]] || echo "type ${VM_POOL[0]}.char_drivers=uio"
    if [[ $FABRIC_API == libvirt ]]; then
        printf '%s\n' 'fabric ee.driver=libvirt' "fabric ee.url=$uri" \
            "type ${VM_POOL[0]}.pci_id=$id"
        for node in ${FABRIC_NODES[ee]}; do
            echo "hosts ee.$node=$node"
        done
        for ((number = 0; number < ${#VM_POOL[@]}; number++)); do
            echo "device gpu$number.fabric=ee"
            echo "device gpu$number.id=shmem:gpu$number:${STAND_IN_MIB}M"
            echo "device gpu$number.type=${VM_POOL[0]}"
        done
    elif ((NESTED)); then
        board=$(simulator settings | sed -n 's/^hosts ee.hv=//p')
        echo 'hosts ee.hv='
        for node in ${FABRIC_NODES[ee]}; do
            echo "hosts ee.$node=$board $uri $node"
        done
        vm_hypervisor_settings "$uri"
    fi
}

# vm_put FILE: writes a file of the root that all hosts share.
vm_put() {
    host_find fabric
    install -D -m 644 /dev/stdin "/proc/$HOST_PID/root$1"
}

vm_configure_ssh() {
    # shellcheck disable=SC2016 # for the shell in that host
    on fabric sh -ec 'cd /etc/lab
        ssh-keygen -q -t ed25519 -N "" -f key
        install -o hotgres -m 600 key broker-key
        echo "* $(cat key.pub)" >known_hosts'
    vm_put /etc/lab/sshd_config <<END
HostKey /etc/lab/key
AuthorizedKeysFile /etc/lab/key.pub
AuthenticationMethods publickey
KexAlgorithms curve25519-sha256
MaxSessions 200
LoginGraceTime 0
END
    vm_put /etc/ssh/ssh_config <<END
BatchMode yes
LogLevel ERROR
GlobalKnownHostsFile /etc/lab/known_hosts
Match localuser root
    IdentityFile /etc/lab/key
    ControlMaster auto
    ControlPath /run/lab/%h.ssh
    ControlPersist yes
END
}

vm_configure_libvirt() {
    vm_put /etc/libvirt/libvirtd.conf <<END
unix_sock_dir = "$LIBVIRT_SOCKETS"
unix_sock_group = "hotgres"
unix_sock_rw_perms = "0770"
auth_unix_ro = "none"
auth_unix_rw = "none"
max_client_requests = 32
audit_level = 0
audit_logging = 1
log_filters = "2:conf.domain_audit 2:util.audit"
log_outputs = "2:stderr"
END
    vm_put /etc/libvirt/qemu.conf <<END
user = "root"
group = "root"
security_driver = "none"
cgroup_controllers = []
namespaces = []
dynamic_ownership = 0
remember_owner = 0
stdio_handler = "file"
END
    echo "uri_default = \"$LIBVIRT_URI\"" | vm_put /etc/libvirt/libvirt.conf
}

vm_configure() {
    local node modes
    list_daemons | vm_put /etc/lab/daemons
    vm_put /etc/lab/environment <"$STATE/environment"
    on fabric sh -ec '
        echo "sshd:*:64040:65534::/run/sshd:" >>/etc/passwd
        echo "libvirt-qemu:*:64055:64055::/:" >>/etc/passwd
        echo "libvirt-qemu:*:64055:" >>/etc/group
        echo 10.77.0.3 hv >>/etc/hosts'
    vm_configure_ssh
    vm_configure_libvirt
    [[ $DRIVER == uio ]] || kernel_install_stand_in
    ((!NESTED)) || kernel_install_module mediator
    # shellcheck disable=SC2034 # for domain_xml
    TSC_KHZ=$(on fabric sh -c \
        'cc -o /tmp/tsc /mnt/checkout/contrib/lab/vm/tsc.c && /tmp/tsc')
    ((!NESTED)) || domain_xml hv hypervisor | vm_put /etc/lab/hv.xml
    IFS=, read -ra modes <<<"$HOTPLUG"
    for node in "${NODE_NAMES[@]}"; do
        domain_xml "$node" "${modes[(${node#n} - 1) % ${#modes[@]}]}" |
            vm_put "/etc/lab/$node.xml"
    done
}

# vm_start_hypervisor HOST ARG...
vm_start_hypervisor() {
    logged "$LAB/log/hypervisor-$1.log" \
        on "$1" /mnt/checkout/contrib/lab/vm/hypervisor "${@:2}"
    daemon_start libvirtd "$1"
}

vm_start_guest() {
    guest_virsh "$1" define "/etc/lab/$1.xml"
    guest_start "$1"
}

vm_list_pool() {
    local number
    for number in "${!VM_POOL[@]}"; do
        echo "gpu$number <shmem name='gpu$number'"
    done
}

vm_boot() {
    vm_configure
    vm_start_hypervisor fabric container
    if ((NESTED)); then
        vm_start_guest hv
        vm_start_hypervisor hv guest "$FUNCTIONS"
    fi
    [[ $FABRIC_API != libvirt ]] || vm_list_pool >"$STATE/pool"
    on_each_node vm_start_guest
}
