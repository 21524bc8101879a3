# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += agent/libagent.la
agent_libagent_la_SOURCES = \
	agent/agent.c agent/agent.h agent/amd.c agent/cdi.c agent/cdi.h \
	agent/claims.c agent/claims.h agent/device.c agent/device.h \
	agent/device_json.c \
	agent/devnode.c agent/devnode.h agent/eject.c agent/eject.h \
	agent/file.c agent/file.h agent/grants.c agent/grants.h \
	agent/guard.c agent/guard.h agent/holders.c agent/holders.h \
	agent/inventory.c agent/inventory.h agent/nvidia.c \
	agent/nvlibs.c agent/nvlibs.h \
	agent/pci.c agent/pci.h agent/stale.c agent/stale.h \
	agent/vendor.c agent/vendor.h \
	agent/work.c agent/work.h
agent_libagent_la_SOURCES += agent/map.c agent/map.h agent/peers.c agent/peers.h
agent_libagent_la_SOURCES += \
	agent/circuits/bridge.c agent/circuits/node.c \
	agent/circuits/programmer.c agent/circuits/programmer.h \
	agent/circuits/shaper.c agent/circuits/shaper.h \
	agent/circuits/table.c agent/circuits/table.h \
	agent/circuits/tools.c agent/circuits/tools.h
agent_libagent_la_SOURCES += \
	agent/grant.h agent/grants_lent.c \
	agent/home.c agent/home.h agent/job.c agent/job.h \
	agent/lender.c agent/lender.h agent/policy.c agent/policy.h \
	agent/recall.c agent/recall.h agent/sensor.c agent/sensor.h \
	agent/usage.c agent/usage.h agent/vram.c agent/vram.h
AM_CPPFLAGS += -DSENSOR_PROGRAM='"$(pkglibexecdir)/hotgres-sensor"'
agent_libagent_la_LIBADD = daemon/libdaemon.la $(ACL_LIBS)

dist_man_MANS += man/hotgres-agent.8
sbin_PROGRAMS += agent/hotgres-agent
agent_hotgres_agent_SOURCES = \
	agent/door.c agent/door.h agent/main.c agent/uevents.c agent/uevents.h \
	agent/uplink.c agent/uplink.h
agent_hotgres_agent_LDADD = agent/libagent.la $(UDEV_LIBS)
# GIO, which it does not use, would add megabytes to every node's agent.
agent_hotgres_agent_LDFLAGS = -Wl,--as-needed

pkglibexec_PROGRAMS += agent/hotgres-sensor
agent_hotgres_sensor_SOURCES = agent/sense/logins.c agent/sense/logins.h \
	agent/sense/main.c
agent_hotgres_sensor_LDADD = agent/libagent.la $(GLIB_LIBS)

check_PROGRAMS += $(AGENT_TESTS)
TESTS += $(AGENT_TESTS)
AGENT_TESTS = tests/unit/agent_devices.test tests/unit/agent_grants.test \
	tests/unit/agent_vendors.test
AGENT_TESTS += tests/unit/agent_lending.test tests/unit/agent_policy.test
MOCK_NODE = tests/unit/mock_node.c tests/unit/mock_node.h
MOCK_NODE_FLAGS = -Wl,--wrap=mknod,--wrap=lstat,--wrap=statx
MOCK_CUDA_FLAGS = -Wl,--wrap=nvlibs_overwrite

tests_unit_agent_devices_test_SOURCES = tests/unit/agent_devices.c $(MOCK_NODE)
tests_unit_agent_devices_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_devices_test_LDFLAGS = $(MOCK_NODE_FLAGS) $(MOCK_CUDA_FLAGS)
tests_unit_agent_grants_test_SOURCES = tests/unit/agent_grants.c $(MOCK_NODE)
tests_unit_agent_grants_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_grants_test_LDFLAGS = $(MOCK_NODE_FLAGS) $(MOCK_CUDA_FLAGS)
tests_unit_agent_lending_test_SOURCES = tests/unit/agent_lending.c $(MOCK_NODE)
tests_unit_agent_lending_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_lending_test_LDFLAGS = $(MOCK_NODE_FLAGS) $(MOCK_CUDA_FLAGS)
tests_unit_agent_policy_test_SOURCES = tests/unit/agent_policy.c
tests_unit_agent_policy_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_vendors_test_SOURCES = tests/unit/agent_vendors.c $(MOCK_NODE)
tests_unit_agent_vendors_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_vendors_test_LDFLAGS = $(MOCK_NODE_FLAGS) -export-dynamic \
	-Wl,--wrap=dlopen,--wrap=ioctl

AGENT_TESTS += tests/unit/agent_peers.test
tests_unit_agent_peers_test_SOURCES = tests/unit/agent_peers.c $(MOCK_NODE)
tests_unit_agent_peers_test_LDADD = $(TEST_LIBS) agent/libagent.la
tests_unit_agent_peers_test_LDFLAGS = $(MOCK_NODE_FLAGS) -export-dynamic \
	-Wl,--wrap=dlopen
