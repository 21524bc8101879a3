# SPDX-License-Identifier: GPL-2.0-or-later
check_LTLIBRARIES = tests/unit/libmain.la
tests_unit_libmain_la_SOURCES = tests/unit/main.c tests/unit/main.h

check_PROGRAMS += tests/unit/conf.test
TESTS += tests/unit/conf.test
tests_unit_conf_test_SOURCES = tests/unit/conf.c
tests_unit_conf_test_LDADD = $(TEST_LIBS) common/libcommon.la

check_PROGRAMS += tests/unit/pool.test
TESTS += tests/unit/pool.test
tests_unit_pool_test_SOURCES = tests/unit/pool.c
tests_unit_pool_test_LDADD = $(TEST_LIBS) common/libcommon.la

check_PROGRAMS += tests/unit/shape.test
TESTS += tests/unit/shape.test
tests_unit_shape_test_SOURCES = tests/unit/shape.c
tests_unit_shape_test_LDADD = $(TEST_LIBS) common/libcommon.la $(GLIB_LIBS)

check_PROGRAMS += tests/unit/arrange.test
TESTS += tests/unit/arrange.test
tests_unit_arrange_test_SOURCES = tests/unit/arrange.c
tests_unit_arrange_test_LDADD = $(TEST_LIBS) common/libcommon.la $(GLIB_LIBS)

check_PROGRAMS += tests/unit/route.test tests/unit/agent_circuits.test
TESTS += tests/unit/route.test tests/unit/agent_circuits.test
tests_unit_route_test_SOURCES = tests/unit/route.c
tests_unit_route_test_LDADD = $(TEST_LIBS) broker/libcore.la common/libcommon.la
tests_unit_agent_circuits_test_SOURCES = tests/unit/agent_circuits.c
tests_unit_agent_circuits_test_LDADD = $(TEST_LIBS) agent/libagent.la
