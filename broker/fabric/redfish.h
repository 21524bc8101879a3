/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A DMTF Redfish service. A device is a GPU's endpoint or resource block, a
 * host an initiator's endpoint or a system, and the id of each its @odata.id.
 *
 * The note of a host is the link of the zone or system that takes its devices,
 * and that of a plugged device the link of the one that has it. */
#pragma once

#include "broker/fabric/http.h"

enum redfish_dialect {
    REDFISH_AUTO, /* zones if the service has fabrics, and else blocks */
    REDFISH_PATCH_LINKS,
    REDFISH_PATCH_ENDPOINTS,
    REDFISH_BLOCKS,
};

struct redfish {
    const struct fabric *fabric;
    struct http *http;
    enum redfish_dialect dialect;
    GMutex lock;
    json_t *known; /* by link, what the last full listing read but the wiring */
};

bool redfish_list(void *state, struct fabric_inventory *inventory,
                  GError **error);

/* The target of a link, which is an object; or NULL. */
const char *redfish_link(const json_t *link);

/* A member of the resource's Links. */
json_t *redfish_linked(const json_t *resource, const char *key);

/* The target of an action that the resource offers, or NULL. */
const char *redfish_action(const json_t *resource, const char *name);

/* A zone's endpoints, as a new array of links. Fails if they make no sense. */
json_t *redfish_endpoints(const json_t *zone, GError **error);

/* Whether two links name one resource. */
bool redfish_same(const char *a, const char *b);
