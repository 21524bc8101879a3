# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += broker/cli/site/libsite.la
broker_cli_site_libsite_la_SOURCES = \
	broker/cli/site/check.c broker/cli/site/draft.c \
	broker/cli/site/files.c broker/cli/site/files.h \
	broker/cli/site/findings.c broker/cli/site/findings.h \
	broker/cli/site/host.c broker/cli/site/pool.c broker/cli/site/qualify.c \
	broker/cli/site/selftest.c broker/cli/site/settings.c \
	broker/cli/site/setup.c broker/cli/site/site.h broker/cli/site/slots.c \
	broker/cli/site/bench.c broker/cli/site/launch.c \
	broker/cli/site/launch.h broker/cli/site/storage.c
broker_cli_site_libsite_la_CPPFLAGS = $(AM_CPPFLAGS) $(SMARTCOLS_CFLAGS) \
	-DSTOCK_DIR='"$(SLURM_PLUGINDIR)"' -DPLUGIN_DIR='"$(plugindir)"' \
	-DPKGLIBEXECDIR='"$(pkglibexecdir)"'
broker_cli_site_libsite_la_LIBADD = $(MUNGE_LIBS) -ldl

pkglibexec_PROGRAMS = broker/cli/site/hotgres-survey
broker_cli_site_hotgres_survey_SOURCES = broker/cli/site/survey.c
broker_cli_site_hotgres_survey_LDADD = broker/fabric/libfabric.la \
	common/libcommon.la

dist_man_MANS += man/hotgres-setup.1
