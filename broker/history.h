/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What has happened to devices and jobs, and the questions about it. */
#pragma once

#include "broker/state.h"

/* The names are interned, the account by text_share(), and NULL where they do
 * not apply. */
struct event {
    int64_t serial, time;
    int64_t began; /* of the lease that a release ends */
    enum action action;
    const char *device, *type, *node, *account;
    json_int_t job; /* or 0 */
    json_int_t uid; /* the job's user, or else the administrator, or -1 */
    char *reason;
};

/* By enum action, and then NULL. */
extern const char *const history_actions[];

/* Rows come in any order, and history_start() follows the last. */
void history_restore(struct core *core, const json_t *row);
void history_start(struct core *core);
void history_clear(struct core *core);

void history_device(struct core *core, enum action action,
                    const struct device *device, const char *reason);
void history_order(struct core *core, enum action action,
                   const struct peer *peer, const struct device *device,
                   const struct host *host, const char *reason);
void history_fence(struct core *core, const struct node *node,
                   const struct peer *peer, const char *reason);
void history_lease(struct core *core, enum action action,
                   const struct hold *hold, const struct lease *lease);
void history_abort(struct core *core, const struct run *run);

/* To be called before the device takes this wiring and host. */
void history_wiring(struct core *core, const struct device *device,
                    enum wiring wiring, const struct host *host);

/* query.c: these answer the requests of the same names. */
/* Answers in parts, and takes the records. */
void query_send(struct core *core, const struct peer *peer, const char *op,
                json_t *records);
void query_history(struct core *core, struct peer *peer, const json_t *request);
void query_usage(struct core *core, struct peer *peer, const json_t *request);
