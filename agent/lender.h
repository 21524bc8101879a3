/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Watches a node's owner, decides when its devices are lent, and recalls them.
 * It needs no broker. Main thread only. */
#pragma once

#include "agent/grants.h"
#include "agent/home.h"

struct lender;

/* NULL unless the node has a [lender] section. `saved` is what lender_save()
 * last gave since the boot, or NULL. The rest must outlive it. */
struct lender *lender_new(const char *root, const struct conf *conf,
                          const char *node, const json_t *saved);
void lender_free(struct lender *lender);
json_t *lender_save(const struct lender *lender);

/* For the inventory, which then comes to lender_start(). */
const struct home *lender_home(const struct lender *lender);
void lender_start(struct lender *lender, struct inventory *inventory,
                  struct grants *grants);

/* After each pass of the inventory. */
void lender_advance(struct lender *lender);

/* Both return a `lending` message, which is the caller's. */
json_t *lender_describe(const struct lender *lender);
json_t *lender_consent(struct lender *lender, bool allow);
