/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Owned devices. The agent of their home decides when they are lent; the broker
 * keeps them from jobs at all other times, and brings them home. */
#pragma once

#include "broker/state.h"

/* Prepares a [device] section's home, if it names one. Its agent may speak
 * before the fabric has listed the device, and does not repeat itself. */
void lend_expect(struct core *core, const struct conf_device *named);
/* Gives a new device its home, if its [device] section names one. */
void lend_adopt(struct core *core, struct device *device);
void lend_free(struct lender *lender);

/* Why an owned device can go to no job now. NULL if it can, or is not owned. */
const char *lend_refusal(const struct device *device);

/* Its home while it belongs there, or else NULL. */
struct host *lend_homing(const struct device *device);

/* Whether it is its owner's to use, as far as its home is there to have it. */
bool lend_is_returned(const struct device *device);

const char *lend_owner(const struct device *device);

/* For a lender's node: ends the runs that have devices which it wants back. */
void lend_step(struct core *core, struct node *node);

/* Tells a hold's agent to end the job, if it has such a device. */
void lend_recall(struct core *core, struct hold *hold);

/* The handlers of an agent's `lending`, and of a client's `consent`. */
bool lend_on_lending(struct core *core, struct peer *peer, json_t *message,
                     struct err *err);
bool lend_on_consent(struct core *core, struct peer *peer, json_t *message,
                     struct err *err);

/* A client or an agent has left. */
void lend_forget(struct core *core, struct peer *peer);
