#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
# shellcheck disable=SC2016 # the job's variables

load guests

@test "a job's podman container gets its devices by their CDI name" {
    guests_up --nodes 1 --pool a100:3 --driver nvidia --host-limit 3 \
        --package podman --package crun
    other=$(hold alice --gres=gpu:1)
    wait_started "$other"
    cat >"$HOTGRES_LAB/home/contain" <<'END'
mkdir -p /tmp/root
ln -sf usr/bin usr/lib usr/lib64 /tmp/root
export XDG_RUNTIME_DIR=/tmp/run HOME=/tmp
mkdir -p $XDG_RUNTIME_DIR
podman --log-level=error --storage-driver=vfs --cgroup-manager=cgroupfs run --rm \
    --network=none --cgroups=disabled --volume=/usr:/usr:ro "$@" \
    --rootfs /tmp/root /usr/bin/gpus-open | sort | xargs
END
    run -0 --separate-stderr as alice srun -Q --gres=gpu:2 sh -c '
        echo $HOTGRES_GPUS | tr , "\n" | sort | xargs
        sh /home/contain --device "$HOTGRES_CDI_DEVICE"
        echo "without: $(sh /home/contain)"'
    assert_equal "$(wc -w <<<"${lines[0]}")" 2
    assert_equal "${lines[1]}" "${lines[0]}"
    assert_equal "${lines[2]}" 'without: '
    finish "$other"
    wait_for prints '' on n1 ls /run/cdi
}

# Puts an apptainer with a prefix of its own, such as conda's, in n1's reach.
lend_apptainer() {
    prefix=$(realpath "$(command -v apptainer)")
    prefix=${prefix%/*/*}
    [[ $prefix != /usr && $prefix != /usr/* ]] || return 0
    cp -a "$prefix" "$HOTGRES_LAB/home/apptainer"
    on n1 mount --bind --mkdir /home/apptainer "$prefix"
}

@test "a job's apptainer container gets its devices, and no other job's" {
    command -v apptainer >/dev/null || skip 'apptainer is not in PATH'
    guests_up --nodes 1 --pool a100:3 --driver nvidia --host-limit 3
    lend_apptainer
    other=$(hold alice --gres=gpu:1)
    wait_started "$other"
    cat >"$HOTGRES_LAB/home/contain" <<END
mkdir -p /tmp/root/usr /tmp/root/dev
ln -sf usr/bin usr/lib usr/lib64 /tmp/root
$prefix/bin/apptainer --silent exec --bind /usr "\$@" /tmp/root \\
    /usr/bin/gpus-open | sort | xargs
END
    run -0 --separate-stderr as alice srun -Q --gres=gpu:2 sh -c '
        echo $HOTGRES_GPUS | tr , "\n" | sort | xargs
        sh /home/contain
        sh /home/contain --contain --bind "$HOTGRES_DEVICE_FILES"
        echo "without: $(sh /home/contain --contain 2>&1)"'
    assert_equal "$(wc -w <<<"${lines[0]}")" 2
    assert_equal "${lines[1]}" "${lines[0]}"
    assert_equal "${lines[2]}" "${lines[0]}"
    assert_equal "${lines[3]}" 'without: '
    finish "$other"
}
