# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += broker/fabric/libfabric.la
broker_fabric_libfabric_la_SOURCES = \
	broker/fabric/fabric.c broker/fabric/fabric.h \
	broker/fabric/driver.h broker/fabric/drivers.c \
	broker/fabric/http.c broker/fabric/http.h \
	broker/fabric/reply.c broker/fabric/reply.h \
	broker/fabric/expether.c broker/fabric/expether_card.c \
	broker/fabric/expether.h \
	broker/fabric/chain.c broker/fabric/chain.h \
	broker/fabric/hypervisor.c broker/fabric/hypervisor.h \
	broker/fabric/fixed.c broker/fabric/fixed.h \
	broker/fabric/libvirt.c broker/fabric/virt.c broker/fabric/virt.h \
	broker/fabric/virt_xml.c broker/fabric/virt_xml.h \
	broker/fabric/turns.c broker/fabric/turns.h
broker_fabric_libfabric_la_CPPFLAGS = $(AM_CPPFLAGS) $(CURL_CFLAGS) \
	$(LIBVIRT_CFLAGS) $(XML_CFLAGS)
broker_fabric_libfabric_la_LIBADD = $(GLIB_LIBS) $(JANSSON_LIBS) $(CURL_LIBS) \
	$(LIBVIRT_LIBS) $(XML_LIBS)

dist_pkgdata_DATA = contrib/udev/70-hotgres-hypervisor.rules

noinst_PROGRAMS += tests/vm/drive
tests_vm_drive_SOURCES = tests/vm/drive.c
tests_vm_drive_LDADD = broker/fabric/libfabric.la common/libcommon.la

check_PROGRAMS += tests/unit/libvirt.test
TESTS += tests/unit/libvirt.test
tests_unit_libvirt_test_SOURCES = tests/unit/libvirt.c
tests_unit_libvirt_test_LDADD = $(TEST_LIBS) broker/fabric/libfabric.la \
	common/libcommon.la

check_PROGRAMS += tests/unit/expether.test
TESTS += tests/unit/expether.test
tests_unit_expether_test_SOURCES = tests/unit/expether.c \
	tests/unit/mock_manager.c tests/unit/mock_manager.h
tests_unit_expether_test_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS)
tests_unit_expether_test_LDADD = $(TEST_LIBS) broker/fabric/libfabric.la \
	common/libcommon.la $(MICROHTTPD_LIBS)
