# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += broker/fabric/libfabric.la
broker_fabric_libfabric_la_SOURCES = \
	broker/fabric/fabric.c broker/fabric/fabric.h \
	broker/fabric/driver.h broker/fabric/drivers.c \
	broker/fabric/http.c broker/fabric/http.h \
	broker/fabric/reply.c broker/fabric/reply.h \
	broker/fabric/expether.c broker/fabric/expether_card.c \
	broker/fabric/expether.h
broker_fabric_libfabric_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS)
broker_fabric_libfabric_la_LIBADD = $(GLIB_LIBS) $(JANSSON_LIBS) $(CURL_LIBS)

check_PROGRAMS += tests/unit/expether.test
TESTS += tests/unit/expether.test
tests_unit_expether_test_SOURCES = tests/unit/expether.c \
	tests/unit/mock_manager.c tests/unit/mock_manager.h
tests_unit_expether_test_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
tests_unit_expether_test_LDADD = $(TEST_LIBS) broker/fabric/libfabric.la \
	common/libcommon.la $(MICROHTTPD_LIBS)
