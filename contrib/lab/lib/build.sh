# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# Brings the checkout's build up to date, and packs what a lab takes from it.
# Labs that start together take turns, and each gets a whole archive.

SIMULATOR=contrib/lab/hotgres-sim
TRAFFIC=contrib/lab/lab-traffic
CUDA=(contrib/lab/libcuda.so.1 contrib/lab/libnvidia-ml.so.1
    contrib/lab/libopencl-lab.so)

# Sets BUILD, and BUILD_OUTPUT: the stem of its lock, log and archives.
build_locate() {
    local name=$SLURM
    BUILD=$CHECKOUT/build/$name
    if [[ $SYSTEM == / && ${HOTGRES_BUILD:-} ]]; then
        BUILD=$(realpath -e "$HOTGRES_BUILD")
        name=chosen${BUILD//\//-}
    elif [[ $SYSTEM == / && -e $CHECKOUT/config.status ]]; then
        BUILD=$CHECKOUT name=in-tree
    fi
    BUILD_OUTPUT=$CHECKOUT/build/lab/$name
    mkdir -p "$BUILD" "${BUILD_OUTPUT%/*}"
}

# Runs a command in the build's directory, on the system that it is for.
in_build() {
    if [[ $SYSTEM == / ]]; then
        env -C "$BUILD" "$@"
    else
        in_system "$SYSTEM" "$BUILD:/mnt" -- env -C /mnt "$@"
    fi
}

build_make() {
    local source=$CHECKOUT
    # Another system has other autotools, so it gets a copy of the source.
    if [[ $SYSTEM != / ]]; then
        rsync -a --delete --exclude=.git --exclude=/lab-stage \
            --filter=':- .gitignore' "$CHECKOUT/" "$BUILD"
        source=.
    fi
    if [[ ! -e $BUILD/Makefile ]]; then
        in_build "$source/autogen.sh"
        in_build "$source/configure" --prefix=/usr --sysconfdir=/etc \
            --localstatedir=/var
    fi
    # With 3 and 4 taken, make's pipe would get descriptors that configure uses.
    in_build make -j"$(nproc)" "$@" 3>&- 4>&-
}

build_variable() {
    in_build make -s --eval="lab-print: ; @echo \$($1)" lab-print
}

# Makes the installed files appear where the lab looks, whatever the prefix.
build_link_layout() {
    local stage=$1 pair dir file
    for pair in bindir:/usr/bin sbindir:/usr/sbin; do
        dir=$(build_variable "${pair%:*}")
        [[ $dir != "${pair#*:}" ]] || continue
        mkdir -p "$stage${pair#*:}"
        for file in "$stage$dir"/*; do
            ln -sf "${file#"$stage"}" "$stage${pair#*:}"
        done
    done
    for pair in libdir:/usr/lib sysconfdir:/etc; do
        dir=$(build_variable "${pair%:*}")
        if [[ $dir != "${pair#*:}" && ${pair%:*} == libdir ]]; then
            mkdir -p "$stage/usr/lib"
            ln -s "$dir/hotgres" "$stage/usr/lib"
        elif [[ $dir != "${pair#*:}" ]]; then
            rm -rf "$stage$dir/hotgres"
            mkdir -p "$stage$dir"
            ln -s /etc/hotgres "$stage$dir"
        fi
    done
}

build_has_changed() {
    [[ ! -e $BUILD_OUTPUT.tar || $(find "$BUILD" -mindepth 1 \
        \( -name .git -o -name build -o -name slurm-build -o -name tests \
        -o -name 'hotgres-[0-9]*' -o -name '*.log' \) -prune \
        -o -type f -newer "$BUILD_OUTPUT.tar" -print -quit) ]]
}

# Whether the checkout and the build are as they were when the last build began.
# make would need half a second to tell, for each lab.
build_is_current() {
    [[ -e $BUILD_OUTPUT.began && -e $BUILD_OUTPUT.tar &&
        ! $(find "$CHECKOUT" "$BUILD" \
            \( -name .git -o -path "$CHECKOUT/build" \) -prune \
            -o -newer "$BUILD_OUTPUT.began" -print -quit) ]]
}

build_product() {
    local stage=$BUILD/lab-stage
    build_make all
    build_has_changed || return 0
    rm -rf "$stage"
    mkdir "$stage"
    # shellcheck disable=SC2016 # the directory as that system sees it
    in_build sh -c 'make install DESTDIR="$PWD/lab-stage"'
    build_link_layout "$stage"
    tar -cf "$BUILD_OUTPUT.new" -C "$stage" --mode=a+rX .
    rm -rf "$stage"
    mv "$BUILD_OUTPUT.new" "$BUILD_OUTPUT.tar"
}

build_needed() {
    if ((STOCK)) || [[ $ROOT ]]; then
        logged "$BUILD_OUTPUT.log" build_make "$SIMULATOR" "${CUDA[@]}" "$TRAFFIC"
    else
        touch "$BUILD_OUTPUT.beginning"
        logged "$BUILD_OUTPUT.log" build_product
        mv "$BUILD_OUTPUT.beginning" "$BUILD_OUTPUT.began"
    fi
}

# build_update [DIR]: also leaves in DIR the archives to unpack into a lab.
build_update() {
    build_locate
    {
        flock 9
        [[ -e $BUILD/Makefile ]] || say "building in $BUILD"
        build_is_current || build_needed
        (($#)) || return 0
        ((STOCK)) || [[ $ROOT ]] || cp "$BUILD_OUTPUT.tar" "$1/product.tar"
        ((STOCK)) || [[ ! ${HOTGRES_OVERLAY:-} || $SYSTEM != / ]] ||
            tar -cf "$1/top.tar" -C "$HOTGRES_OVERLAY" --mode=a+rX .
        tar -cf "$1/cuda.tar" --mode=755 --owner=0 --group=0 \
            --transform='s|.*/|usr/lib/|' -C "$BUILD" "${CUDA[@]}"
        tar -cf "$1/lab.tar" --mode=755 --owner=0 --group=0 \
            --transform='s|.*/|usr/bin/|' -C "$BUILD" "$SIMULATOR" \
            "$TRAFFIC" -C "$LAB_SOURCE" bin/lab-collective \
            -C "$CHECKOUT" contrib/script/example-fabric \
            -C "$LAB_SOURCE" bin/gpus-open bin/lab-daemon bin/lab-session
    } 9>"$BUILD_OUTPUT.lock"
}
