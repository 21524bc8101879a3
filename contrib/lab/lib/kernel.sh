# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# What guests boot: the stock kernel of the lab's Debian release, in a layer of
# the cache. It is unpacked, which halves the time to boot.

KERNEL_EARLY_MODULES=(virtio_pci virtio_net 9pnet_virtio 9p overlay bridge)
KERNEL_MODULES=(uio_pci_generic tun vfio_pci vfio_iommu_type1 mdev nvme kvm_amd)
KERNEL_MODULES+=(crc32_generic rdma_rxe rdma_ucm)

# The header of a bzImage says where the compressed kernel is.
kernel_unpack() {
    local sectors offset length
    sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$1")
    read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$1")
    dd if="$1" iflag=skip_bytes,count_bytes bs=1M status=none \
        skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) |
        zstd --decompress
}

# kernel_modules ROOT MODULE...: prints their files, each after what it needs.
kernel_modules() {
    modprobe -C /dev/null -d "$1" -S "$KERNEL" --show-depends -a "${@:2}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'
}

# kernel_make_initramfs ROOT: prints the archive.
kernel_make_initramfs() {
    local dir=$1/initramfs file number=100
    install -D "$1/usr/bin/busybox" -t "$dir/bin"
    install "$LAB_SOURCE/vm/init" "$dir"
    mkdir "$dir/modules"
    for file in $(kernel_modules "$1" "${KERNEL_EARLY_MODULES[@]}"); do
        number=$((number + 1))
        xz --decompress --force -c <"$file" >"$dir/modules/$number.ko"
    done
    (cd "$dir" && find . | bin/busybox cpio -o -H newc)
}

kernel_fill() {
    local layer=$1 root=$1/unpacked file name
    local modules=$1/usr/lib/modules/$KERNEL
    mkdir -p "$root"/usr/{bin,lib} "$layer"/{etc,usr/lib/lab} "$modules"
    ln -s usr/bin usr/lib "$root"
    ln -s usr/lib "$layer"
    in_system "$SYSTEM" "$root:/mnt" -- env -C /mnt apt-get \
        -o APT::Sandbox::User=root download "linux-image-$KERNEL" busybox-static
    for file in "$root"/*.deb; do
        dpkg-deb --fsys-tarfile "$file" |
            tar -x -C "$root" --keep-directory-symlink
    done
    depmod -b "$root" "$KERNEL"
    kernel_unpack "$root/boot/vmlinuz-$KERNEL" >"$layer/usr/lib/lab/vmlinux"
    kernel_make_initramfs "$root" >"$layer/usr/lib/lab/initramfs"
    for file in $(kernel_modules "$root" "${KERNEL_MODULES[@]}"); do
        name=${file##*/}
        xz --decompress --force -c <"$file" >"$modules/${name%.xz}"
    done
    cp "$root/lib/modules/$KERNEL"/modules.{builtin*,order} "$modules"
    depmod -b "$layer" "$KERNEL"
    rm -r "$root"
}

# Sets KERNEL, and adds it to LAYERS.
kernel_prepare() {
    local sum
    KERNEL=$(in_system "$SYSTEM" -- apt-cache depends linux-image-amd64 |
        sed -n 's/^ *Depends: linux-image-//p')
    [[ $KERNEL ]] || die "apt knows no kernel for guests: run apt-get update"
    sum=$(cat "$LAB_SOURCE"/{lib/kernel.sh,vm/init} | cksum)
    cache_entry "kernel-$KERNEL-${sum%% *}" kernel_fill
    LAYERS+=("$CACHE/kernel-$KERNEL-${sum%% *}")
}

kernel_build_module() {
    on fabric sh -ec "cd \$(mktemp -d)
        cp /mnt/checkout/contrib/lab/vm/$MODULE.c .
        echo obj-m = $MODULE.o >Kbuild
        make -C /usr/src/linux-headers-$KERNEL M=\$PWD \
            CONFIG_DEBUG_INFO_BTF_MODULES= >&2
        cat $MODULE.ko" >"$1/$MODULE.ko"
}

# kernel_install_module NAME: one of contrib/lab/vm. Needs the fabric's host up,
# with the kernel's headers among its layers.
kernel_install_module() {
    local MODULE=$1 sum
    sum=$(cksum <"$LAB_SOURCE/vm/$1.c")
    local name=$1-$KERNEL-${sum%% *}
    cache_entry "$name" kernel_build_module
    vm_put "/usr/lib/lab/$1.ko" <"$CACHE/$name/$1.ko"
}

kernel_install_stand_in() {
    kernel_install_module stand_in
    vm_put /etc/modprobe.d/stand-in.conf <<END
install nvidia-uvm echo 1 >/sys/module/stand_in/parameters/uvm
END
}
