/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What every request of a client shares. */
#pragma once

#include "broker/state.h"

extern const struct handler client_handlers[];

/* A refused request leaves the connection open, so these return true. A cause
 * may have been cut within a character. */
G_GNUC_PRINTF(3, 4)
bool client_refuse(struct core *core, const struct peer *peer,
                   const char *format, ...);
bool client_refuse_for(struct core *core, const struct peer *peer,
                       const struct err *cause);

/* By name or UUID. Refuses the request when it returns NULL. */
struct device *client_device(struct core *core, const struct peer *peer,
                             const char *name);
