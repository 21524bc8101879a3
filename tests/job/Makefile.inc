# SPDX-License-Identifier: GPL-2.0-or-later
if WITH_LIBHOTGRES
# The tests and the benchmark build these when they need them.
EXTRA_PROGRAMS += tests/job/ranks tests/job/door tests/bench/regions
tests_job_ranks_SOURCES = tests/job/ranks.c tests/job/ranks.h \
	tests/job/faults.c tests/job/model.c
tests_job_ranks_LDADD = contrib/libhotgres/libinner.la
tests_job_door_SOURCES = tests/job/door.c
tests_job_door_LDADD = contrib/libhotgres/libinner.la
tests_bench_regions_SOURCES = tests/bench/regions.c
tests_bench_regions_LDADD = contrib/libhotgres/libinner.la
endif
