# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += opencl/libaccel.la
opencl_libaccel_la_SOURCES = opencl/accel.c opencl/accel.h opencl/job.c
opencl_libaccel_la_LIBADD = $(OPENCL_LIBS) $(GLIB_LIBS) $(JANSSON_LIBS) -lm
AM_CPPFLAGS += $(OPENCL_CFLAGS)

pkglibexec_PROGRAMS += opencl/hotgres-gauge
opencl_hotgres_gauge_SOURCES = opencl/gauge.c
opencl_hotgres_gauge_LDADD = opencl/libaccel.la
EXTRA_DIST += opencl/gauge.cl
