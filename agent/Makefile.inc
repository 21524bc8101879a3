# SPDX-License-Identifier: GPL-2.0-or-later
noinst_LTLIBRARIES += agent/libagent.la
agent_libagent_la_SOURCES = \
	agent/agent.c agent/agent.h agent/amd.c agent/cdi.c agent/cdi.h \
	agent/claims.c agent/claims.h agent/device.c agent/device.h \
	agent/devnode.c agent/devnode.h agent/eject.c agent/eject.h \
	agent/file.c agent/file.h agent/grants.c agent/grants.h \
	agent/guard.c agent/guard.h agent/holders.c agent/holders.h \
	agent/inventory.c agent/inventory.h agent/nvidia.c \
	agent/pci.c agent/pci.h agent/vendor.c agent/vendor.h \
	agent/work.c agent/work.h
agent_libagent_la_LIBADD = daemon/libdaemon.la $(ACL_LIBS)

sbin_PROGRAMS += agent/hotgres-agent
agent_hotgres_agent_SOURCES = \
	agent/door.c agent/door.h agent/main.c agent/uevents.c agent/uevents.h \
	agent/uplink.c agent/uplink.h
agent_hotgres_agent_LDADD = agent/libagent.la $(UDEV_LIBS)
# GIO, which it does not use, would add megabytes to every node's agent.
agent_hotgres_agent_LDFLAGS = -Wl,--as-needed
