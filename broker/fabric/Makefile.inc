# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += broker/fabric/libfabric.la
broker_fabric_libfabric_la_SOURCES = \
	broker/fabric/fabric.c broker/fabric/fabric.h \
	broker/fabric/driver.h broker/fabric/drivers.c \
	broker/fabric/http.c broker/fabric/http.h \
	broker/fabric/exchange.c broker/fabric/exchange.h \
	broker/fabric/merge.c broker/fabric/transaction.c \
	broker/fabric/cdim.c broker/fabric/liqid.c \
	broker/fabric/redfish.c broker/fabric/redfish.h \
	broker/fabric/redfish_list.c broker/fabric/script.c \
	broker/fabric/program.c broker/fabric/program.h broker/fabric/password.c \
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
dist_pkgdata_SCRIPTS = contrib/script/example-fabric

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

RIG_FILES = tests/unit/rig.c tests/unit/rig.h tests/unit/rig_libvirt.c
RIG_CPPFLAGS = $(broker_fabric_libfabric_la_CPPFLAGS) \
	-DSOURCE_DIR='"$(abs_top_srcdir)"' -DBUILD_DIR='"$(abs_top_builddir)"'
RIG_LINK = -Wl,--wrap=virConnectOpen,--wrap=virConnectIsAlive \
	-Wl,--wrap=virDomainGetXMLDesc,--wrap=virDomainAttachDeviceFlags \
	-Wl,--wrap=virDomainDetachDeviceAlias
FABRIC_TEST_LIBS = $(TEST_LIBS) broker/fabric/libfabric.la common/libcommon.la
FABRIC_TESTS = tests/unit/conformance.test tests/unit/vendors.test \
	tests/unit/replies.test tests/unit/mockups.test
check_PROGRAMS += $(FABRIC_TESTS)
TESTS += $(FABRIC_TESTS)
tests_unit_conformance_test_SOURCES = tests/unit/conformance.c $(RIG_FILES)
tests_unit_conformance_test_CPPFLAGS = $(RIG_CPPFLAGS)
tests_unit_conformance_test_LDFLAGS = $(RIG_LINK)
tests_unit_conformance_test_LDADD = $(FABRIC_TEST_LIBS)
tests_unit_vendors_test_SOURCES = tests/unit/vendors.c $(RIG_FILES)
tests_unit_vendors_test_CPPFLAGS = $(RIG_CPPFLAGS)
tests_unit_vendors_test_LDFLAGS = $(RIG_LINK)
tests_unit_vendors_test_LDADD = $(FABRIC_TEST_LIBS)
tests_unit_replies_test_SOURCES = tests/unit/replies.c \
	tests/unit/canned.c tests/unit/canned.h
tests_unit_replies_test_CPPFLAGS = $(RIG_CPPFLAGS) $(MICROHTTPD_CFLAGS)
tests_unit_replies_test_LDADD = $(FABRIC_TEST_LIBS) $(MICROHTTPD_LIBS)
tests_unit_mockups_test_SOURCES = tests/unit/mockups.c \
	tests/unit/canned.c tests/unit/canned.h
tests_unit_mockups_test_CPPFLAGS = $(RIG_CPPFLAGS) $(MICROHTTPD_CFLAGS)
tests_unit_mockups_test_LDADD = $(FABRIC_TEST_LIBS) $(MICROHTTPD_LIBS)
