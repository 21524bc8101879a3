/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Asks this node's agent for a job's devices. Any thread of root may call. */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "common/class.h"
#include "common/err.h"
#include "slurm_plugin/gres/gres.h"

struct grant_request {
    uint32_t job, step;
    uid_t uid;
    uint64_t slots;
    bool hold; /* the devices stay for as long as this process lives */
    int seconds;
};

/* Our GRES plugin's view of the node, or NULL if Slurm does not use it. */
struct gres_node *grant_node(enum device_class class);

/* How long to wait, so that the broker's verdict comes first. */
int grant_patience(const struct gres_node *node);

/* Waits for the agent's `go`, which has a device for each slot asked for, and
 * is the caller's. NULL on failure. */
json_t *grant_wait(const struct gres_node *node,
                   const struct grant_request *request, struct err *err);

/* Borrowed from the answer, or NULL. */
json_t *grant_device(const json_t *go, int slot);
const char *grant_uuid(const json_t *go, int slot);
