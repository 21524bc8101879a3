/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Client sockets under a deadline. Any thread may call. A deadline is a value
 * of net_now(). Sockets are non-blocking, close on exec, and the caller's. */
#pragma once

#include <stdint.h>

#include "common/err.h"

/* Milliseconds of the monotonic clock. */
int64_t net_now(void);

/* Both return -1 on failure. */
int net_connect(const char *host, int port, int64_t deadline, struct err *err);
int net_connect_unix(const char *path, struct err *err);

/* Sends small writes at once, and notices a silent peer within 20 s. */
void net_tune(int fd);

/* Waits for poll(2) events on one descriptor. */
bool net_wait(int fd, short events, int64_t deadline, struct err *err);
