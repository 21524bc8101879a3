# SPDX-License-Identifier: GPL-2.0-or-later
# tests/bench/run builds these when it needs them.
EXTRA_PROGRAMS += tests/bench/crowd/crowd tests/bench/fill \
	tests/bench/register.so
tests_bench_crowd_crowd_SOURCES = tests/bench/crowd/crowd.h \
	tests/bench/crowd/agents.c tests/bench/crowd/controller.c \
	tests/bench/crowd/main.c tests/bench/crowd/manager.c
tests_bench_crowd_crowd_LDADD = daemon/libdaemon.la $(MICROHTTPD_LIBS)

EXTRA_PROGRAMS += tests/bench/decide
tests_bench_decide_SOURCES = tests/bench/decide.c
tests_bench_decide_LDADD = common/libcommon.la $(GLIB_LIBS)

EXTRA_PROGRAMS += tests/bench/match
tests_bench_match_SOURCES = tests/bench/match.c
tests_bench_match_LDADD = broker/libcore.la broker/fabric/libfabric.la \
	common/libcommon.la

tests_bench_fill_SOURCES = tests/bench/fill.c contrib/replay/request.c
tests_bench_fill_LDADD = -lslurm $(GLIB_LIBS)

tests_bench_register_so_SOURCES = tests/bench/register.c
tests_bench_register_so_CPPFLAGS = $(PLUGIN_CPPFLAGS)
tests_bench_register_so_CFLAGS = $(AM_CFLAGS) -fPIC
tests_bench_register_so_LDFLAGS = -Xcompiler -shared

EXTRA_DIST += tests/bench/run tests/bench/lib.sh tests/bench/report.sh \
	tests/bench/attaches.jq tests/bench/plot.gp tests/bench/table.awk \
	tests/bench/inside tests/bench/parts tests/bench/site

.PHONY: bench
bench:
	HOTGRES_BUILD=$(abs_builddir) $(srcdir)/tests/bench/run $(PARTS)
