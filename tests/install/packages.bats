#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# The Debian packages, from their build to their removal, by the manual.

load ../cluster/helpers
load ../cluster/jobs
load ../cluster/manual
load root

setup_file() {
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends lintian
    prepare_clone_and_root
    DEB_BUILD_OPTIONS='nocheck noautodbgsym' \
        env -C "$CLONE" bash -ec "$(commands 'Build packages')"
    mkdir "$BATS_FILE_TMPDIR/debs"
    cp "$BATS_FILE_TMPDIR"/*.deb "$BATS_FILE_TMPDIR/debs"
    in_root "$BATS_FILE_TMPDIR/debs" "$(commands 'Install packages')"
}

# next_version DIR: the same packages there, under a higher version.
next_version() {
    local deb tree=$BATS_TEST_TMPDIR/tree
    for deb in "$BATS_FILE_TMPDIR"/*.deb; do
        rm -rf "$tree"
        dpkg-deb --raw-extract "$deb" "$tree"
        sed -i -E 's/^Version: .*/&+1/; s/(hotgres \(= [^)]*)/\1+1/' "$tree/DEBIAN/control"
        dpkg-deb -Znone --build "$tree" "$1"
    done
}

@test "set-up, a pooled job, an upgrade under it, and removal" {
    stock_lab_up --root "$ROOT"
    follow install 'Set up'

    # The hosts share /usr, and each has a /var of its own.
    tar -c -C "$ROOT/var" --exclude=statoverride lib/dpkg lib/apt cache/apt log/apt |
        on ctl tar -x -C /var
    next_version "$HOTGRES_LAB/home"
    on ctl sh -c 'cp /home/*.deb /root'
    job=$(hold alice -w n1 --gres=gpu:2)
    wait_started "$job"
    slurmd=$(lab pid slurmd n1)
    follow install Upgrade
    on ctl dpkg-query -W hotgres-slurm | grep -F +1
    systemctl_on ctl restart hotgres-broker
    systemctl_on n1 restart hotgres-agent
    settle
    run -0 as alice srun --jobid="$job" --overlap gpus-open
    assert_equal "$(sort <<<"$output" | xargs)" "$(gpus_of "$job")"
    as bob hotgres selftest n1
    prints "$slurmd" lab pid slurmd n1
    finish "$job"
    prints 1 start_count "$job"
    assert_no_violation

    run ! on ctl dpkg --remove hotgres-slurm
    assert_contains "$output" 'first run hotgres setup --undo'
    follow install Remove
    on ctl test ! -e /usr/lib/hotgres -a ! -e /usr/bin/hotgres
    systemctl_on ctl restart slurmctld
    systemctl_on n1 restart slurmd
    settle
    prints n1 as alice srun --quiet -w n1 hostname
}

@test "the plugins depend on exactly this Slurm" {
    assert_contains "$(dpkg-deb --field "$BATS_FILE_TMPDIR"/hotgres-slurm_*.deb Depends)" \
        "slurm-wlm-basic-plugins (= $(dpkg-query -W libslurm-dev | cut -f2))"
}

@test "systemd accepts the units, and the broker has its account" {
    run -0 in_root "$CLONE" 'systemd-analyze verify --man=no hotgres-{broker,agent}.service'
    assert_equal "$output" ''
    in_root "$CLONE" 'id hotgres'
}

@test "lintian finds nothing" {
    lintian --allow-root --fail-on error,warning "$BATS_FILE_TMPDIR"/*.changes
}
