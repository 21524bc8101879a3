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

check_PROGRAMS += tests/unit/job_map.test
TESTS += tests/unit/job_map.test
tests_unit_job_map_test_SOURCES = tests/unit/job_map.c
tests_unit_job_map_test_LDADD = $(TEST_LIBS) contrib/libhotgres/libinner.la

check_PROGRAMS += tests/unit/job_memory.test
TESTS += tests/unit/job_memory.test
tests_unit_job_memory_test_SOURCES = tests/unit/job_memory.c
tests_unit_job_memory_test_LDADD = $(TEST_LIBS) $(GLIB_LIBS) \
	contrib/libhotgres/libinner.la
endif

EXTRA_DIST += tests/job/job.bash tests/job/late.bats tests/job/map.bats \
	tests/job/mpi.c tests/job/regions.bats tests/job/verbs.bats

# For clang-tidy. The test builds mpi.c with mpicc, against what is installed.
JOB_MPI_CPPFLAGS = -idirafter $(srcdir)/contrib/libhotgres \
	$(shell $(PKG_CONFIG) --cflags ompi-c)
