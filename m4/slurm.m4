dnl SPDX-License-Identifier: GPL-2.0-or-later
dnl HOTGRES_SLURM finds the source of exactly the Slurm release that the plugins
dnl will run in, and the directory of that release's own plugins.
AC_DEFUN([HOTGRES_SLURM], [
AC_ARG_WITH([slurm-source],
    [AS_HELP_STRING([--with-slurm-source=DIR],
        [source of the Slurm that you run @<:@/usr/src/slurm-VERSION@:>@])])
AC_ARG_WITH([slurm-plugindir],
    [AS_HELP_STRING([--with-slurm-plugindir=DIR],
        [directory of Slurm's own plugins @<:@searched for@:>@])])

AC_MSG_CHECKING([for Slurm's source])
SLURM_SOURCE=$with_slurm_source
AS_IF([test -z "$SLURM_SOURCE"], [
    AC_COMPUTE_INT([installed], [SLURM_VERSION_NUMBER],
        [#include <slurm/slurm_version.h>],
        [AC_MSG_ERROR([Slurm's headers are missing: install libslurm-dev (Debian)
or slurm-devel (EL), run contrib/install-deps, or give --with-slurm-source=DIR])])
    SLURM_SOURCE=/usr/src/slurm-$(printf %d.%02d.%d $((installed >> 16)) \
        $((installed >> 8 & 255)) $((installed & 255)))])
AS_IF([test ! -f "$SLURM_SOURCE/src/slurmctld/slurmctld.h"],
    [AC_MSG_ERROR([$SLURM_SOURCE does not hold Slurm's source: run
contrib/install-deps, or unpack it (apt-get source slurm-wlm) and give
--with-slurm-source=DIR])])
SLURM_SOURCE=$(cd "$SLURM_SOURCE" && pwd)
AC_MSG_RESULT([$SLURM_SOURCE])

SLURM_BUILD=$SLURM_SOURCE
AS_IF([test ! -f "$SLURM_SOURCE/config.h"], [
    SLURM_BUILD=$(pwd)/slurm-build
    AS_IF([test "$(cat slurm-build/source 2>/dev/null)" != "$SLURM_SOURCE"], [
        AC_MSG_NOTICE([configuring Slurm's source, for its headers])
        rm -rf slurm-build
        mkdir slurm-build
        (cd slurm-build && "$SLURM_SOURCE/configure" \
            --disable-dependency-tracking >configure.log 2>&1) ||
            AC_MSG_ERROR([Slurm's configure failed: see slurm-build/configure.log])
        echo "$SLURM_SOURCE" >slurm-build/source])])

AC_MSG_CHECKING([for Slurm's plugins])
SLURM_PLUGINDIR=$with_slurm_plugindir
AS_IF([test -z "$SLURM_PLUGINDIR"], [
    for dir in /usr/lib/*/slurm-wlm /usr/lib/*/slurm /usr/lib64/slurm \
        /usr/local/lib/slurm; do
        test -f "$dir/select_cons_tres.so" && SLURM_PLUGINDIR=$dir && break
    done])
AS_IF([test -z "$SLURM_PLUGINDIR"],
    [AC_MSG_ERROR([Slurm's plugins are missing: install slurm-wlm-basic-plugins
(Debian) or slurm (EL), or give --with-slurm-plugindir=DIR])])
AC_MSG_RESULT([$SLURM_PLUGINDIR])

AC_SUBST([SLURM_SOURCE])
AC_SUBST([SLURM_BUILD])
AC_SUBST([SLURM_PLUGINDIR])
])
