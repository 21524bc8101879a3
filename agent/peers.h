/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the node can tell of whether a grant's peer groups really have a direct
 * path. Main thread only. */
#pragma once

#include "agent/inventory.h"

struct peers;

/* The grant's devices must all be ready. If the job requires peers their vendor
 * is asked too, and the inventory is touched once it has answered. */
struct peers *peers_check(struct inventory *inventory, const json_t *grant);
void peers_free(struct peers *peers);

/* Whether the checks have ended, and the job may have its devices. */
bool peers_allow(const struct peers *peers);
/* Why it never may, or NULL. The argument may be NULL. */
const char *peers_refusal(const struct peers *peers);
/* The map's `peers`, borrowed. */
json_t *peers_verdicts(const struct peers *peers);
