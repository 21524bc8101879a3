# SPDX-License-Identifier: GPL-2.0-or-later
ACLOCAL_AMFLAGS = -I m4

AM_CPPFLAGS = -D_GNU_SOURCE -DSYSCONFDIR='"$(sysconfdir)"' \
	-DGLIB_VERSION_MIN_REQUIRED=GLIB_VERSION_2_68 \
	-DGLIB_VERSION_MAX_ALLOWED=GLIB_VERSION_2_68 \
	$(GLIB_CFLAGS) $(JANSSON_CFLAGS) $(INIH_CFLAGS) $(MUNGE_CFLAGS)
AM_CFLAGS = -std=gnu23 $(WARNINGS)

bin_PROGRAMS =
sbin_PROGRAMS =
noinst_PROGRAMS =
noinst_LTLIBRARIES =
check_PROGRAMS =
EXTRA_PROGRAMS =
dist_man_MANS =
BUILT_SOURCES =
CLEANFILES = $(EXTRA_PROGRAMS)
TESTS =
EXTRA_DIST = autogen.sh docs

# A unit test links with this, and with the library that it tests.
TEST_LIBS = tests/unit/libmain.la $(CHECK_LIBS)

include common/Makefile.inc
include daemon/Makefile.inc
include broker/fabric/Makefile.inc
include broker/Makefile.inc
include broker/cli/Makefile.inc
include broker/cli/site/Makefile.inc
include contrib/packaging/Makefile.inc
include agent/Makefile.inc
include slurm_plugin/Makefile.inc
include contrib/lab/Makefile.inc
include contrib/libhotgres/Makefile.inc
include opencl/Makefile.inc
include contrib/workload/Makefile.inc
include contrib/replay/Makefile.inc
include tests/unit/Makefile.inc
include tests/bench/Makefile.inc
include tests/fuzz/Makefile.inc
include tests/job/Makefile.inc
include tests/gpu/Makefile.inc

# A directory in EXTRA_DIST brings along what was built in it.
dist-hook:
	cd $(distdir) && rm -f $(noinst_PROGRAMS) $(check_PROGRAMS) && \
		find . \( -name '*.o' -o -name .deps -o -name .libs \
			-o -name .dirstamp \) -prune -exec rm -rf {} +
