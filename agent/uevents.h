/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The kernel's device events. Main thread only. */
#pragma once

#include "agent/inventory.h"

struct uevents;

/* Events queue up from here on, so open it before reading sysfs. NULL on
 * failure. */
struct uevents *uevents_new(struct err *err);
void uevents_deliver(struct uevents *uevents, struct inventory *inventory);
void uevents_free(struct uevents *uevents);
