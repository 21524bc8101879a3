/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Login sessions, as logind has them on the system bus. */
#pragma once

#include <gio/gio.h>

/* Calls `changed` from the main loop at each signal of logind's, and when it
 * comes or goes. Losing the bus ends the process. NULL on failure. */
GDBusConnection *logins_connect(GDBusSignalCallback changed, GError **error);

/* How many sessions show that somebody is there, or -1. */
int logins_count(GDBusConnection *bus, uid_t owner, GError **error);
