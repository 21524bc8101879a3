dnl SPDX-License-Identifier: GPL-2.0-or-later
AC_PREREQ([2.69])
AC_INIT([hotgres], [0.1.0])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([m4])
dnl Not config.h: the plugins include Slurm's file of that name.
AC_CONFIG_HEADERS([hotgres-config.h])
AM_INIT_AUTOMAKE([1.16 foreign subdir-objects tar-pax -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
LT_INIT([disable-static pic-only])
HOTGRES_COMPILER
PKG_PROG_PKG_CONFIG

AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--disable-werror], [let compiler warnings pass])])
WARNINGS="-Wall -Wextra -Wstrict-prototypes -Wmissing-prototypes -Wshadow"
AS_IF([test "$enable_werror" != no], [WARNINGS="$WARNINGS -Werror"])
AC_SUBST([WARNINGS])

dnl HOTGRES_NEED(VARIABLE, MODULE, DEBIAN PACKAGE, RPM PACKAGE)
AC_DEFUN([HOTGRES_NEED], [PKG_CHECK_MODULES([$1], [$2], [],
    [AC_MSG_ERROR([$2 is missing: install $3 (Debian) or $4 (EL),
or run contrib/install-deps])])])

HOTGRES_NEED([GLIB], [gio-unix-2.0 >= 2.68], [libglib2.0-dev], [glib2-devel])
HOTGRES_NEED([JANSSON], [jansson >= 2.14], [libjansson-dev], [jansson-devel])
HOTGRES_NEED([INIH], [inih], [libinih-dev], [inih-devel])
HOTGRES_NEED([MUNGE], [munge], [libmunge-dev], [munge-devel])
HOTGRES_NEED([SQLITE], [sqlite3], [libsqlite3-dev], [sqlite-devel])
HOTGRES_NEED([PQ], [libpq], [libpq-dev], [libpq-devel])
HOTGRES_NEED([CURL], [libcurl], [libcurl4-openssl-dev], [libcurl-devel])
HOTGRES_NEED([LIBVIRT], [libvirt >= 8.0], [libvirt-dev], [libvirt-devel])
HOTGRES_NEED([XML], [libxml-2.0], [libxml2-dev], [libxml2-devel])
HOTGRES_NEED([UDEV], [libudev], [libudev-dev], [systemd-devel])
HOTGRES_NEED([ACL], [libacl], [libacl1-dev], [libacl-devel])
HOTGRES_NEED([SMARTCOLS], [smartcols], [libsmartcols-dev],
    [libsmartcols-devel])
HOTGRES_NEED([MICROHTTPD], [libmicrohttpd], [libmicrohttpd-dev],
    [libmicrohttpd-devel])
HOTGRES_NEED([HWLOC], [hwloc >= 2.1], [libhwloc-dev], [hwloc-devel])
HOTGRES_NEED([OPENCL], [OpenCL], [ocl-icd-opencl-dev], [ocl-icd-devel])
HOTGRES_NEED([CHECK], [check], [check], [check-devel])

AC_ARG_ENABLE([libhotgres],
    [AS_HELP_STRING([--disable-libhotgres],
        [leave out the library for jobs, though PMIx and libfabric are there])])
AS_IF([test "$enable_libhotgres" != no],
    [PKG_CHECK_MODULES([JOBSIDE], [pmix >= 3.2 libfabric >= 1.11],
        [enable_libhotgres=yes
        AC_DEFINE([HAVE_LIBHOTGRES], [1], [Whether libhotgres is built.])],
        [AS_IF([test "$enable_libhotgres" = yes],
            [AC_MSG_ERROR([libhotgres needs libpmix-dev and libfabric-dev
(Debian), or pmix-devel and libfabric-devel (EL)])])])])
AM_CONDITIONAL([WITH_LIBHOTGRES], [test "$enable_libhotgres" = yes])

HOTGRES_SLURM

AC_ARG_ENABLE([workload],
    [AS_HELP_STRING([--disable-workload], [leave out hotgres-workload])])
AM_CONDITIONAL([WITH_WORKLOAD], [test "$enable_workload" != no])

dnl Only the lab's OpenCL driver needs this.
AC_CHECK_HEADER([CL/cl_layer.h], [], [], [#define CL_TARGET_OPENCL_VERSION 300])
AM_CONDITIONAL([WITH_OPENCL_LAYER], [test "$ac_cv_header_CL_cl_layer_h" = yes])

AC_CONFIG_FILES([Makefile contrib/libhotgres/hotgres.pc])
AC_OUTPUT
