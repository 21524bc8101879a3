/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The rates at which circuits leave a host. Calls block. */
#pragma once

#include "agent/circuits/table.h"

/* The priority that a filter must give a circuit's packets, from this number.
 */
#define SHAPER_HANDLE "6867:"
#define SHAPER_CLASS_FORMAT SHAPER_HANDLE "%x"
int shaper_class(const struct circuit *circuit);

bool shaper_apply(const struct table *table, struct err *err);
