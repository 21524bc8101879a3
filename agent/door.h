/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The socket on which job steps ask for their devices, and the one on which a
 * lender's owner consents. Main thread only. */
#pragma once

#include "agent/agent.h"

struct door;

/* Without an owner it is the steps'. The arguments must outlive the door. NULL
 * on failure. */
struct door *door_new(const struct conf *conf, struct agent *agent,
                      const char *owner, struct err *err);
void door_free(struct door *door);

/* The agent's to_step(). */
void door_answer(void *step, json_t *message);
