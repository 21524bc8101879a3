# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Keeps the software that labs run, outside the machine's package database.
# An entry of the cache is complete or absent, and never changes once made.

CACHE=${HOTGRES_LAB_CACHE:-/var/cache/hotgres-lab}

# The Debian release that carries each Slurm release.
declare -gA DEBIAN_SUITE=([22.05]=bookworm [24.11]=trixie)

machine_has_slurm() {
    grep -qx "VERSION_CODENAME=${DEBIAN_SUITE[$1]}" /etc/os-release
}

# cache_entry NAME FUNCTION [ARG...]: has FUNCTION DIR ARG... fill it, once.
cache_entry() {
    local entry=$CACHE/$1
    [[ ! -d $entry ]] || return 0
    mkdir -p "$CACHE"
    (
        flock 9
        [[ ! -d $entry ]] || exit 0
        say "preparing $entry (once)"
        rm -rf --one-file-system "$entry.new"
        mkdir "$entry.new"
        logged "$entry.log" "$2" "$entry.new" "${@:3}"
        mv -T "$entry.new" "$entry"
    ) 9>"$entry.lock"
}

# in_system ROOT [SOURCE:TARGET...] -- COMMAND...: runs COMMAND in the Debian
# system at ROOT, with those directories bound into it.
in_system() {
    "$LAB_SOURCE/lib/in-system" "$@"
}

# cache_bootstrap ROOT SUITE: a minimal Debian that starts no service.
cache_bootstrap() {
    local root=$1 suite=$2 mirror
    "$CHECKOUT/contrib/install-deps"
    # shellcheck disable=SC2016 # apt's own variables
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' \
        'Identifier: Packages' | sort -u | head -n 1)
    [[ $mirror ]] || die "apt knows no Debian mirror: run apt-get update"
    unshare --mount debootstrap --variant=minbase --include=ca-certificates \
        "$suite" "$root" "$mirror"
    apt-config dump Acquire | grep -Ei 'proxy|::check-' \
        >"$root/etc/apt/apt.conf.d/90machine" || true
    echo force-unsafe-io >"$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
    printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"
    chmod +x "$root/usr/sbin/policy-rc.d"
    cp /etc/hosts "$root/etc/hosts"
}

cache_fill_system() {
    local root=$1
    cache_bootstrap "$@"
    in_system "$root" "$CHECKOUT:/mnt" -- /mnt/contrib/install-deps --no-tests
    in_system "$root" -- apt-get clean
}

# Unpacks the packages, and what they need that SYSTEM lacks, into DIR.
cache_fill_layer() {
    local layer=$1 deb dir
    shift
    local download=(
        apt-get -y -o Debug::NoLocking=1 -o APT::Sandbox::User=root
        -o Dir::Cache::Archives=/mnt install --download-only
        --no-install-recommends "$@"
    )
    mkdir -p "$layer/debs/partial"
    if ! in_system "$SYSTEM" "$layer/debs:/mnt" -- "${download[@]}"; then
        in_system "$SYSTEM" -- apt-get update || true
        in_system "$SYSTEM" "$layer/debs:/mnt" -- "${download[@]}"
    fi
    mkdir "$layer/etc"
    for dir in bin sbin lib; do
        mkdir -p "$layer/usr/$dir"
        ln -s "usr/$dir" "$layer/$dir"
    done
    for deb in "$layer"/debs/*.deb; do
        [[ -e $deb ]] || continue
        dpkg-deb --fsys-tarfile "$deb" |
            tar -x -C "$layer" --keep-directory-symlink
    done
    rm -r "$layer/debs"
    # Debian's scripts would give these their names through alternatives.
    for deb in "$layer"/usr/*bin/*-wlm; do
        [[ ! -e $deb || -e ${deb%-wlm} ]] || ln -s "${deb##*/}" "${deb%-wlm}"
    done
}

# cache_layer NAME PACKAGE...: adds the packages to LAYERS.
cache_layer() {
    local sum
    sum=$(cksum <<<"${*:2}")
    local name=$1-$SLURM_PACKAGE_VERSION-${sum%% *}
    cache_entry "$name" cache_fill_layer "${@:2}"
    LAYERS+=("$CACHE/$name")
}

# Sets SYSTEM, the root of a Debian that can build for release SLURM, and
# LAYERS, the directories to lay over it.
cache_prepare() {
    local suite=${DEBIAN_SUITE[$SLURM]} version
    if machine_has_slurm "$SLURM"; then
        SYSTEM=/
        "$CHECKOUT/contrib/install-deps" --no-tests
    else
        SYSTEM=$CACHE/$suite
        cache_entry "$suite" cache_fill_system "$suite"
        in_system "$SYSTEM" "$CHECKOUT:/mnt" -- \
            /mnt/contrib/install-deps --no-tests
    fi
    # shellcheck disable=SC2016 # dpkg's own variable
    version=$(dpkg-query --admindir="$SYSTEM/var/lib/dpkg" -W \
        -f '${Version}' libslurm-dev)
    [[ $version == "$SLURM".* ]] ||
        die "this machine has Slurm $version, not $SLURM"
    SLURM_PACKAGE_VERSION=$version

    LAYERS=()
    cache_layer slurm munge {slurmctld,slurmd,slurm-client}="$version"
    if ((ACCOUNTING)); then
        cache_layer accounting "slurmdbd=$version" mariadb-server-core \
            mariadb-client-core mariadb-server
    fi
    ((!STANDBY)) || cache_layer postgres postgresql
    if ((${#PACKAGES[@]})); then
        cache_layer packages "${PACKAGES[@]}"
    fi
}
