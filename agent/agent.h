/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The agent without its sockets: it takes the messages of docs/protocol.md,
 * which are borrowed, and gives the answers to handlers. Main thread only. */
#pragma once

#include "agent/inventory.h"

struct agent;

struct agent_handlers {
    /* Takes a message for the broker. Returns false if it is not connected. */
    bool (*to_broker)(void *data, json_t *message);
    /* Takes the one answer to a step. */
    void (*to_step)(void *step, json_t *message);
};

/* Takes up where the last agent of this boot stopped. `root` stands before
 * every path, and is empty on a real node. The arguments must outlive the
 * agent. NULL on failure. */
struct agent *agent_new(const char *root, const struct conf *conf,
                        const char *node, const struct agent_handlers *handlers,
                        void *data, struct err *err);
void agent_free(struct agent *agent);
struct inventory *agent_inventory(const struct agent *agent);

/* Opens a connection's exchange with the broker. */
void agent_greet(struct agent *agent, const char *node);

/* Fails if the broker's message is malformed. */
bool agent_obey(struct agent *agent, json_t *message, struct err *err);

/* A step asks, from process pid; and one hangs up, answered or not. */
void agent_add_step(struct agent *agent, void *step, json_t *message, int pid);
void agent_drop_step(struct agent *agent, const void *step);

/* The answer to the `consent` of the owner or of root, which is the caller's.
 */
json_t *agent_consent(struct agent *agent, const json_t *message);

/* Makes the files that slurmd takes for its GPUs. */
bool agent_make_slots(const char *root, struct err *err);
