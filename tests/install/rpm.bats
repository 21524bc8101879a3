#!/usr/bin/env bats
# SPDX-License-Identifier: GPL-2.0-or-later
# tests/run: slow
#
# The spec, built from the release's archive. Debian's rpm has no database of
# what is installed, so the build's dependencies go unchecked.

load ../cluster/helpers

@test "rpmbuild makes a package for each role" {
    apt-get -qq -o DPkg::Lock::Timeout=300 install --no-install-recommends rpm
    cd "$BATS_TEST_TMPDIR"
    build=$(lab build)
    version=$(dpkg-query -W libslurm-dev | cut -f2)
    # A configured source of Slurm, as a site that builds its own has.
    cp -rs "/usr/src/slurm-${version%-*}" slurm
    cp -rf --remove-destination "$build"/slurm-build/{config.h,slurm} slurm
    make -s -C "$build" distdir distdir="$PWD/hotgres-0.1.0"
    tar -czf hotgres-0.1.0.tar.gz hotgres-0.1.0
    rpmbuild -tb --nodeps --define "_topdir $PWD/top" --define "_dbpath $PWD/db" \
        --define "slurm_version $version" --define "slurm_source $PWD/slurm" \
        hotgres-0.1.0.tar.gz
    for role in '' -broker -agent -slurm -workload; do
        [[ -e $(echo top/RPMS/*/hotgres$role-0*.rpm) ]]
    done
    [[ -e $(echo top/RPMS/*/libhotgres-devel-0*.rpm) ]]
    rpm --dbpath "$PWD/db" -qp --requires top/RPMS/*/hotgres-slurm-0*.rpm |
        grep -Fx "slurm = $version"
}
