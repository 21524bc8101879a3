/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The resources of a Redfish service. A host's zone or system is its "home". */
#ifndef SIM_REDFISH_TREE_H
#define SIM_REDFISH_TREE_H

#include "vendor.h"

#define ROOT "/redfish/v1"
#define SESSIONS ROOT "/SessionService/Sessions"
#define ENDPOINTS ROOT "/Fabrics/PCIe/Endpoints"
#define BLOCKS ROOT "/CompositionService/ResourceBlocks"

/* Not where a client would guess them to be. */
#define ADD_TARGET ROOT "/Operations/Add/"
#define REMOVE_TARGET ROOT "/Operations/Remove/"

/* The paths of a host's home and of a device, less the name. */
const char *redfish_homes(const struct fabric *fabric);
const char *redfish_devices(const struct fabric *fabric);

/* Of a host's home, as new text. */
char *redfish_etag(const struct fabric *fabric, const struct host *host);

/* Returns NULL when there is no such resource. */
json_t *redfish_resource(const struct fabric *fabric,
                         const struct request *request);

#endif
