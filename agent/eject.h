/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How devices leave, and the rescan that must not bring them back. Main thread
 * only. */
#pragma once

#include "agent/inventory.h"

/* The broker's two orders. */
void eject_order(struct device *device);
void eject_order_rescan(struct inventory *inventory);

/* For the inventory's pass: starts the removals that are due, all at once. */
void eject_advance(struct inventory *inventory);

/* After a device of this vendor's has gone: checks on the driver. */
void eject_check_driver(struct inventory *inventory,
                        const struct vendor *vendor);
