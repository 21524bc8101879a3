/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Peer groups as hwloc sees them on a node. */
#pragma once

#include "broker/cli/records.h"

/* Returns a list of {name, kind, devices} for those of the records' devices
 * that are on this host, or in the XML file of lstopo if that is not NULL.
 * Only devices that are in no group yet are considered, unless they have
 * links of their own. NULL comes with the error. */
json_t *discover_groups(const json_t *records, const char *file,
                        GError **error);
