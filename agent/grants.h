/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The runs that may use this node's devices, those that may not, and the steps
 * that do. Messages are those of docs/protocol.md, and are borrowed. Main
 * thread only. */
#pragma once

#include "agent/inventory.h"

struct grants;

/* `saved` is what grants_save() last gave since the boot, or NULL. */
struct grants *grants_new(struct inventory *inventory, json_t *saved);
void grants_free(struct grants *grants);
json_t *grants_save(const struct grants *grants);

/* The broker's orders. They fail only if the message is malformed. */
bool grants_grant(struct grants *grants, json_t *message, struct err *err);
bool grants_deny(struct grants *grants, json_t *message, struct err *err);
bool grants_revoke(struct grants *grants, json_t *message, struct err *err);

bool grants_obey_recall(struct grants *grants, json_t *message,
                        struct err *err);

/* Ends the run's job on this node within `grace` seconds, and then closes its
 * devices, without waiting for `revoke`. Repeating it changes nothing. */
void grants_recall(struct grants *grants, const char *run, const char *reason,
                   int grace);

/* Its job's cgroup directory, which is the caller's; NULL without a step. */
char *grants_cgroup(const struct grants *grants, const char *run);

/* The two ends of a new connection's exchange: sends every grant, and forgets
 * the denials that have not been repeated since. */
void grants_report_all(struct grants *grants);
void grants_synced(struct grants *grants);

/* After each pass of the inventory: opens and releases what now can be. */
void grants_advance(struct grants *grants);

/* The answer to the `step` of process pid, which is the caller's, or NULL if
 * the step must wait. After `go`, the grant lasts as long as the process. */
json_t *grants_answer(struct grants *grants, json_t *step, int pid);
