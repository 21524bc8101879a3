/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The addresses that pool devices have vanished from, for as long as a user's
 * process may still have one of those devices mapped. Main thread only. */
#pragma once

#include "agent/inventory.h"

struct stale;

/* `saved` is what stale_save() gave before a restart, or NULL. */
struct stale *stale_new(struct inventory *inventory, json_t *saved);
void stale_free(struct stale *stale);
json_t *stale_save(const struct stale *stale);

/* Tells the broker at once. Call it before the device is reported gone. */
void stale_add(struct stale *stale, const char *address);

/* For a broker that has just connected. */
void stale_report(const struct stale *stale);
