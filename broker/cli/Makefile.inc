# SPDX-License-Identifier: GPL-2.0-or-later
bin_PROGRAMS += broker/cli/hotgres
broker_cli_hotgres_SOURCES = \
	broker/cli/main.c broker/cli/cli.h \
	broker/cli/client.c broker/cli/client.h \
	broker/cli/output.c broker/cli/output.h \
	broker/cli/devices.c broker/cli/info.c
broker_cli_hotgres_SOURCES += broker/cli/backup.c broker/cli/repair.c
broker_cli_hotgres_SOURCES += broker/cli/lend.c broker/cli/match.c
broker_cli_hotgres_SOURCES += broker/cli/circuits.c
broker_cli_hotgres_CPPFLAGS = $(AM_CPPFLAGS) $(SMARTCOLS_CFLAGS)
broker_cli_hotgres_LDADD = broker/cli/site/libsite.la broker/libstore.la \
	common/libcommon.la $(GLIB_LIBS) $(SMARTCOLS_LIBS)

broker_cli_hotgres_SOURCES += \
	broker/cli/formats.c broker/cli/formats.h \
	broker/cli/queue.c broker/cli/queue.h \
	broker/cli/records.c broker/cli/records.h \
	broker/cli/words.c broker/cli/words.h \
	broker/cli/changes.c broker/cli/past.c broker/cli/ping.c \
	broker/cli/top.c broker/cli/topology.c broker/cli/why.c
broker_cli_hotgres_CPPFLAGS += -DSTOCK_DIR='"$(SLURM_PLUGINDIR)"'
broker_cli_hotgres_LDADD += -ldl

broker_cli_hotgres_SOURCES += broker/cli/discover.c broker/cli/discover.h
broker_cli_hotgres_CPPFLAGS += $(HWLOC_CFLAGS)
broker_cli_hotgres_LDADD += $(HWLOC_LIBS)

broker_cli_hotgres_SOURCES += broker/cli/map.c contrib/libhotgres/hotgres.h
broker_cli_hotgres_CPPFLAGS += -DLIBDIR='"$(libdir)"'

dist_man_MANS += man/hotgres.1 man/hotgres.conf.5
EXTRA_DIST += schema/cli
