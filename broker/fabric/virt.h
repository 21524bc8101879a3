/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A hypervisor's devices and its guests, for the libvirt driver and for chains.
 * Any number of threads may call, and errors are those of fabric.h. */
#pragma once

#include "broker/fabric/hypervisor.h"
#include "broker/fabric/virt_xml.h"

extern const struct fabric_driver libvirt_driver;

/* Both return an array that owns its records, and is the caller's. */
GPtrArray *virt_guests(struct hypervisor *hypervisor, GError **error);
GPtrArray *virt_nodes(struct hypervisor *hypervisor, GError **error);

/* These borrow from the array, and return NULL when there is none. */
const struct virt_guest *virt_find_guest(const GPtrArray *guests,
                                         const char *name);
const struct virt_guest *virt_find_holder(const GPtrArray *guests,
                                          const char *device,
                                          const struct virt_plug **plug);

/* Why the guest, which may be NULL, can take no device; new text, or NULL. */
char *virt_guest_problem(const struct virt_guest *guest);

/* As fabric_attach() and fabric_detach(), for a device of the hypervisor's. */
bool virt_attach(const struct fabric *fabric, struct hypervisor *hypervisor,
                 const char *device, const char *guest, char **port,
                 GError **error);
bool virt_detach(const struct fabric *fabric, struct hypervisor *hypervisor,
                 const char *device, const char *guest, GError **error);
