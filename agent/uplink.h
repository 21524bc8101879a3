/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The connection to the broker, made again whenever it is lost. Main thread
 * only. */
#pragma once

#include "agent/agent.h"

struct uplink;

/* The arguments must outlive the uplink. */
struct uplink *uplink_new(const struct conf *conf, const char *node);
void uplink_start(struct uplink *uplink, struct agent *agent);
void uplink_free(struct uplink *uplink);

/* The agent's to_broker(). */
bool uplink_send(void *data, json_t *message);
