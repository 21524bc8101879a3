dnl SPDX-License-Identifier: GPL-2.0-or-later
dnl HOTGRES_COMPILER stops unless CC is a GCC 16 that builds for this system.
AC_DEFUN([HOTGRES_COMPILER], [
AC_MSG_CHECKING([whether $CC can build hotgres])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[
#if __GNUC__ < 16
#error
#endif
]])], [], [AC_MSG_ERROR([hotgres needs GCC 16 or later: see "GCC 16" in docs/install.md])])

AS_IF([test -n "$($CC -print-sysroot | tr -d /)" && test "$cross_compiling" = no],
    [AC_MSG_ERROR([$CC has a sysroot of its own, and cannot see this system's
libraries: see "GCC 16" in docs/install.md])])

dnl Root would load libraries from the compiler's directory, whoever owns it.
AC_LINK_IFELSE([AC_LANG_PROGRAM()],
    [rpath=$($OBJDUMP -p conftest$EXEEXT | $AWK '/^ *R(UN)?PATH/ { print $NF }')])
AS_CASE([$LDFLAGS], [*-rpath*], [], [AS_IF([test -n "$rpath"],
    [AC_MSG_ERROR([$CC makes programs load libraries from $rpath:
see "GCC 16" in docs/install.md, or ask for that with -rpath in LDFLAGS])])])
AC_MSG_RESULT([yes])
])
