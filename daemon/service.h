/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A daemon's life as a service: readiness and reload. Main thread only. */
#pragma once

#include "common/conf.h"

/* Starts to catch SIGHUP. `argv` is the whole command line, unparsed. */
void service_begin(char **argv);

/* As conf_load(), but after a restart or a failed reload it reads the old text.
 */
struct conf *service_load(const char *path, struct err *err);

/* Tells systemd, if it asked, that the daemon has started. */
void service_ready(void);

/* Is ready, and runs the default main context until a stop or a reload. */
void service_run(void);

/* Starts the program again at once, with the configuration in use. */
[[noreturn]] void service_restart(void);

/* For main() to return, once all is stopped. It does not return if a reload is
 * due, or if one has just failed to start. */
int service_end(bool started);
