# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += daemon/libdaemon.la
daemon_libdaemon_la_SOURCES = \
	daemon/channel.c daemon/channel.h daemon/daemon.c daemon/daemon.h \
	daemon/service.c daemon/service.h
daemon_libdaemon_la_LIBADD = common/libcommon.la $(GLIB_LIBS)
