/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hosts that are guests of a hypervisor, where it is the hypervisor that is on
 * the fabric. Such a host's id is "BOARD URI GUEST": the hypervisor's id in the
 * fabric, libvirt's URI for it, and the guest's name. This works with any
 * driver that names ports, and keeps the promises of fabric.h. */
#pragma once

#include "broker/fabric/driver.h"

/* Sets fabric->chain if the section has hosts of that form. */
bool chain_open(struct fabric *fabric, GError **error);
void chain_free(struct chain *chain);

/* Adds the guests to what the driver has listed. */
void chain_extend(struct chain *chain, struct fabric_inventory *inventory);

/* For every host of the fabric, guest or not. */
bool chain_attach(struct chain *chain, const char *device, const char *host,
                  char **port, GError **error);
bool chain_detach(struct chain *chain, const char *device, const char *host,
                  GError **error);
