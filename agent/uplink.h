/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The connection to the broker, made again whenever it is lost. Main thread
 * only. */
#pragma once

#include <jansson.h>

#include "common/conf.h"

struct uplink;

struct uplink_handlers {
    /* Opens a connection's exchange with the broker. */
    void (*greet)(void *data);
    /* Borrows the broker's message, and fails if it is malformed. */
    bool (*obey)(void *data, json_t *message, struct err *err);
};

/* The arguments must outlive the uplink. */
struct uplink *uplink_new(const struct conf *conf,
                          const struct uplink_handlers *handlers, void *data);
void uplink_start(struct uplink *uplink);
void uplink_free(struct uplink *uplink);

/* The agent's to_broker(). */
bool uplink_send(void *data, json_t *message);
