# SPDX-License-Identifier: GPL-2.0-or-later
if WITH_LIBHOTGRES
lib_LTLIBRARIES = contrib/libhotgres/libhotgres.la
include_HEADERS = contrib/libhotgres/hotgres.h
pkgconfigdir = $(libdir)/pkgconfig
pkgconfig_DATA = contrib/libhotgres/hotgres.pc
dist_man_MANS += man/libhotgres.3

# Tests and benchmarks link with this, to reach below the public interface.
noinst_LTLIBRARIES += contrib/libhotgres/libinner.la
contrib_libhotgres_libinner_la_SOURCES = common/err.c \
	contrib/libhotgres/job.c contrib/libhotgres/job.h \
	contrib/libhotgres/link.c contrib/libhotgres/link.h \
	contrib/libhotgres/map.c contrib/libhotgres/map.h \
	contrib/libhotgres/meeting.c contrib/libhotgres/meeting.h \
	contrib/libhotgres/memory.c contrib/libhotgres/memory.h \
	contrib/libhotgres/messages.h \
	contrib/libhotgres/pages.c contrib/libhotgres/pages.h \
	contrib/libhotgres/port.c contrib/libhotgres/port.h \
	contrib/libhotgres/region.c contrib/libhotgres/region.h \
	contrib/libhotgres/ring.c contrib/libhotgres/ring.h \
	contrib/libhotgres/service.c contrib/libhotgres/service.h
contrib_libhotgres_libinner_la_CPPFLAGS = $(AM_CPPFLAGS) $(JOBSIDE_CFLAGS)
contrib_libhotgres_libinner_la_LIBADD = $(JOBSIDE_LIBS) $(JANSSON_LIBS) -lpthread

contrib_libhotgres_libhotgres_la_SOURCES =
contrib_libhotgres_libhotgres_la_LIBADD = contrib/libhotgres/libinner.la
contrib_libhotgres_libhotgres_la_LDFLAGS = -version-info 0:0:0 \
	-export-symbols-regex '^hotgres_'
endif
