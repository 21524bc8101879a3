/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An owned device on its owner's node: the owner's, or the pool's while it is
 * lent. Main thread only. */
#pragma once

#include "agent/device.h"

/* What the devices need to know of the lender. */
struct home {
    GPtrArray *devices; /* struct conf_device: those whose home this is */
    uid_t owner;        /* root until the account has been found */
    bool lent;
};

/* The name of the fixed device at this one's address, or NULL. */
const char *home_fixed_name(const struct device *device);

/* Notes whether a device that has been given its name is at home here. One that
 * was found on the node stays the owner's; one that has come is cleared first.
 */
void home_recognize(struct device *device);

/* Whether it is on its way back to its owner, or there. */
bool home_wants(const struct device *device);

/* Whether it is a fixed device that only its clearing keeps from its owner. */
bool home_awaits_clearing(const struct device *device);

/* Remembers who could open the node, if that is not the agent's doing. */
void home_note_access(struct device *device, const struct devnode *node);

/* For the inventory's pass: takes it from its owner, or hands it back. */
void home_advance(struct device *device);
