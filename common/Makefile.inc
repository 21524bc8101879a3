# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += common/libcommon.la
common_libcommon_la_SOURCES = \
	common/conf.c common/conf.h common/conf_check.c common/conf_check.h \
	common/err.c common/err.h common/net.c common/net.h common/paths.h \
	common/text.h \
	common/pool.c common/pool.h common/timeline.c common/timeline.h \
	common/wishes.c common/wishes.h common/wire.c common/wire.h
common_libcommon_la_SOURCES += common/seek.c common/seek.h
common_libcommon_la_SOURCES += common/topo.c common/topo.h \
	common/arrange.c common/arrange.h common/layout.c common/layout.h
common_libcommon_la_SOURCES += common/rate.c common/rate.h common/shape.c \
	common/shape.h common/circuit.h
common_libcommon_la_SOURCES += common/conf_lend.c common/hours.c common/hours.h
common_libcommon_la_SOURCES += common/cgroup.c common/cgroup.h
common_libcommon_la_SOURCES += common/attribute.c common/attribute.h
common_libcommon_la_SOURCES += common/class.c common/class.h
common_libcommon_la_LIBADD = $(JANSSON_LIBS) $(INIH_LIBS) $(MUNGE_LIBS)
