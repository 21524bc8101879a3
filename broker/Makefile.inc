# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += broker/libcore.la broker/libstore.la
broker_libcore_la_SOURCES = \
	broker/core.h broker/objects.h broker/state.h \
	broker/admin.c broker/agent.c \
	broker/client.c broker/client.h \
	broker/controller.c broker/core.c broker/device.c broker/hold.c \
	broker/identify.c broker/inventory.c broker/lease.c broker/mirror.c \
	broker/move.c broker/node.c broker/peer.c broker/persist.c \
	broker/place.c broker/privacy.c broker/report.c broker/run.c broker/status.c \
	broker/task.c broker/text.c
broker_libcore_la_SOURCES += broker/history.h broker/history.c \
	broker/metrics.c broker/query.c
broker_libcore_la_SOURCES += broker/fence.c broker/introduce.c broker/reconcile.c
broker_libcore_la_SOURCES += broker/ask.c broker/attribute.c \
	broker/attribute.h broker/expr.c broker/expr.h broker/match.c \
	broker/offer.c broker/offer.h broker/supply.c broker/wish.c broker/wish.h
broker_libcore_la_SOURCES += broker/nearby.c broker/site.c broker/site.h \
	broker/wish_peer.c
broker_libcore_la_SOURCES += broker/lend.c broker/lend.h
broker_libcore_la_SOURCES += broker/bench.c broker/bench.h
broker_libcore_la_CPPFLAGS = $(AM_CPPFLAGS) $(SQLITE_CFLAGS)
broker_libcore_la_SOURCES += broker/circuits/circuits.h \
	broker/circuits/element.c broker/circuits/plan.c broker/circuits/route.c \
	broker/circuits/route.h broker/circuits/view.c broker/circuits/wish.c
broker_libcore_la_LIBADD = $(GLIB_LIBS) $(JANSSON_LIBS) $(SQLITE_LIBS)

broker_libstore_la_SOURCES = broker/store.h broker/store.c \
	broker/store_postgres.c broker/store_sqlite.c
broker_libstore_la_CPPFLAGS = $(AM_CPPFLAGS) $(SQLITE_CFLAGS) $(PQ_CFLAGS)
broker_libstore_la_LIBADD = $(GLIB_LIBS) $(JANSSON_LIBS) $(SQLITE_LIBS) \
	$(PQ_LIBS)

EXTRA_DIST += schema/sql schema/protocol schema/map.json contrib/monitoring

dist_man_MANS += man/hotgres-broker.8
sbin_PROGRAMS += broker/hotgres-broker
broker_hotgres_broker_SOURCES = broker/broker.h broker/access.c \
	broker/main.c broker/quota.c broker/quota.h broker/server.c broker/workers.c
broker_hotgres_broker_SOURCES += broker/fencer.c broker/tenure.c
broker_hotgres_broker_LDADD = broker/libcore.la broker/libstore.la \
	broker/fabric/libfabric.la daemon/libdaemon.la
broker_hotgres_broker_SOURCES += broker/exporter.c
broker_hotgres_broker_LDADD += $(MICROHTTPD_LIBS)

WORLD_FILES = tests/unit/world.h tests/unit/world.c \
	tests/unit/world_fabric.c tests/unit/world_node.c
WORLD_LIBS = $(TEST_LIBS) broker/libcore.la broker/fabric/libfabric.la \
	common/libcommon.la
BROKER_TESTS = tests/unit/broker_admin.test \
	tests/unit/broker_devices.test tests/unit/broker_leases.test \
	tests/unit/broker_model.test tests/unit/broker_store.test
check_PROGRAMS += $(BROKER_TESTS)
TESTS += $(BROKER_TESTS)
tests_unit_broker_admin_test_SOURCES = tests/unit/broker_admin.c \
	$(WORLD_FILES)
tests_unit_broker_admin_test_LDADD = $(WORLD_LIBS)
tests_unit_broker_devices_test_SOURCES = tests/unit/broker_devices.c \
	$(WORLD_FILES)
tests_unit_broker_devices_test_LDADD = $(WORLD_LIBS)
tests_unit_broker_leases_test_SOURCES = tests/unit/broker_leases.c \
	$(WORLD_FILES)
tests_unit_broker_leases_test_LDADD = $(WORLD_LIBS)
tests_unit_broker_model_test_SOURCES = tests/unit/broker_model.c \
	$(WORLD_FILES)
tests_unit_broker_model_test_LDADD = $(WORLD_LIBS)
tests_unit_broker_store_test_SOURCES = tests/unit/broker_store.c \
	$(WORLD_FILES)
tests_unit_broker_store_test_CPPFLAGS = $(AM_CPPFLAGS) $(PQ_CFLAGS)
tests_unit_broker_store_test_LDADD = broker/libstore.la $(WORLD_LIBS)

check_PROGRAMS += tests/unit/broker_privacy.test
TESTS += tests/unit/broker_privacy.test
tests_unit_broker_privacy_test_SOURCES = tests/unit/broker_privacy.c \
	$(WORLD_FILES)
tests_unit_broker_privacy_test_LDADD = $(WORLD_LIBS)

BROKER_TESTS += tests/unit/broker_repair.test
tests_unit_broker_repair_test_SOURCES = tests/unit/broker_repair.c \
	$(WORLD_FILES)
tests_unit_broker_repair_test_LDADD = $(WORLD_LIBS)

BROKER_TESTS += tests/unit/broker_topology.test
tests_unit_broker_topology_test_SOURCES = tests/unit/broker_topology.c \
	$(WORLD_FILES)
tests_unit_broker_topology_test_LDADD = $(WORLD_LIBS)

BROKER_TESTS += tests/unit/broker_match.test tests/unit/broker_offers.test
tests_unit_broker_match_test_SOURCES = tests/unit/broker_match.c \
	$(WORLD_FILES)
tests_unit_broker_match_test_LDADD = $(WORLD_LIBS)
tests_unit_broker_offers_test_SOURCES = tests/unit/broker_offers.c \
	$(WORLD_FILES)
tests_unit_broker_offers_test_LDADD = $(WORLD_LIBS)

BROKER_TESTS += tests/unit/broker_lending.test
tests_unit_broker_lending_test_SOURCES = tests/unit/broker_lending.c \
	$(WORLD_FILES)
tests_unit_broker_lending_test_LDADD = $(WORLD_LIBS)

BROKER_TESTS += tests/unit/broker_bench.test
tests_unit_broker_bench_test_SOURCES = tests/unit/broker_bench.c \
	$(WORLD_FILES)
tests_unit_broker_bench_test_LDADD = $(WORLD_LIBS)
BROKER_TESTS += tests/unit/broker_circuits.test
tests_unit_broker_circuits_test_SOURCES = tests/unit/broker_circuits.c \
	$(WORLD_FILES)
tests_unit_broker_circuits_test_LDADD = $(WORLD_LIBS)
