/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The start and the main loop that both daemons share. Main thread only. */
#pragma once

#include <glib.h>

#include "daemon/service.h"

/* Parses the command line (-f, -v, -V and the entries, which may be NULL), sets
 * up logging and returns the configuration, which is the caller's. Exits with
 * 2 for wrong usage and 1 for a wrong configuration. */
struct conf *daemon_start(int argc, char **argv, const char *summary,
                          const GOptionEntry *entries);

/* Runs the default main context until SIGTERM, SIGINT or a reload. After it,
 * main() stops everything and returns service_end(). */
void daemon_run(void);
