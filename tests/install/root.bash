# SPDX-License-Identifier: GPL-2.0-or-later
# shellcheck shell=bash
#
# A clone of the checkout's last commit, and a clean Debian to install it in.
# Nothing of hotgres is installed on the machine itself.

prepare_clone_and_root() {
    export CLONE=$BATS_FILE_TMPDIR/hotgres ROOT=$BATS_FILE_TMPDIR/root
    MAKEFLAGS=-j$(nproc)
    export MAKEFLAGS
    git -C "$CHECKOUT" rev-parse HEAD || skip 'this is no git checkout'
    git clone --quiet "file://$CHECKOUT" "$CLONE"
    cp -a "$("$CHECKOUT/tests/install/clean-root")" "$ROOT"
    borrow_slurm_headers "$CLONE"
}

# Spares a build the minute of Slurm's configure, which the lab's has run.
borrow_slurm_headers() {
    cp -a "$(lab build)/slurm-build" "$1" || true
}

# in_root DIR COMMAND: runs a line of shell in the root, with DIR at /mnt.
in_root() {
    "$CHECKOUT/contrib/lab/lib/in-system" "$ROOT" "$1:/mnt" -- \
        env -C /mnt DEBIAN_FRONTEND=noninteractive bash -ec "$2"
}

# commands HEADING: those of docs/install.md, for root to run.
commands() {
    examples install "$1" | sed 's/^sudo //'
}
