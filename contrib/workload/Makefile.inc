# SPDX-License-Identifier: GPL-2.0-or-later
EXTRA_DIST += contrib/workload/bfs.cl contrib/workload/nbody.cl

if WITH_WORKLOAD
bin_PROGRAMS += contrib/workload/hotgres-workload
dist_man_MANS += man/hotgres-workload.1
WORKLOAD_HOST_FILES = contrib/workload/graph.c contrib/workload/graph.h \
	contrib/workload/summary.c contrib/workload/summary.h
contrib_workload_hotgres_workload_SOURCES = $(WORKLOAD_HOST_FILES) \
	contrib/workload/main.c contrib/workload/workload.h \
	contrib/workload/team.c contrib/workload/team.h \
	contrib/libhotgres/memory.c contrib/libhotgres/memory.h \
	contrib/workload/bfs.c contrib/workload/nbody.c
contrib_workload_hotgres_workload_LDADD = opencl/libaccel.la
if WITH_LIBHOTGRES
contrib_workload_hotgres_workload_LDADD += contrib/libhotgres/libhotgres.la
endif

check_PROGRAMS += tests/unit/graph.test
TESTS += tests/unit/graph.test
tests_unit_graph_test_SOURCES = tests/unit/graph.c $(WORKLOAD_HOST_FILES)
tests_unit_graph_test_LDADD = $(TEST_LIBS) $(GLIB_LIBS) $(JANSSON_LIBS) -lm
endif
