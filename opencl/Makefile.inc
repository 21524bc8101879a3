# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += opencl/libaccel.la
opencl_libaccel_la_SOURCES = opencl/accel.c opencl/accel.h opencl/job.c
opencl_libaccel_la_LIBADD = $(OPENCL_LIBS) $(GLIB_LIBS) $(JANSSON_LIBS) -lm
AM_CPPFLAGS += $(OPENCL_CFLAGS)

# NAME.cl becomes the string NAME_kernels.
%_kernels.c: %.cl
	$(AM_V_GEN)$(MKDIR_P) $(@D) && { echo 'const char $(*F)_kernels[] ='; \
	$(SED) 's/[\\"]/\\&/g; s/.*/"&\\n"/' $< && echo ';'; } > $@.tmp && \
	mv $@.tmp $@

pkglibexec_PROGRAMS += opencl/hotgres-gauge
opencl_hotgres_gauge_SOURCES = opencl/gauge.c
nodist_opencl_hotgres_gauge_SOURCES = opencl/gauge_kernels.c
opencl_hotgres_gauge_LDADD = opencl/libaccel.la
CLEANFILES += opencl/gauge_kernels.c
EXTRA_DIST += opencl/gauge.cl
