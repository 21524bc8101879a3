/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libvirt's XML, read and written without I/O. A device's id is its PCI
 * address, a mediated device's UUID, or shmem:NAME:SIZEM for a region of the
 * hypervisor's memory that guests see as a PCI device. */
#pragma once

#include "broker/fabric/driver.h"

/* A device in a guest. Each record owns its text. */
struct virt_plug {
    char *id, *alias;
    char *port; /* as in struct fabric_device */
};

struct virt_guest {
    char *name;
    bool active, paused;
    GPtrArray *plugs; /* none unless it is active */
    bool needs_ports; /* a PCIe machine takes one device to a port */
    int ports;        /* that are free or have a plug */
    int free_bus;     /* the bus of a free port, or 0 */
};

/* A device of the hypervisor's. */
struct virt_node {
    char *id;
    char *name, *above; /* libvirt's names for it and for what it hangs from */
    char *parent;       /* id of the device that it is a function of, or NULL */
    uint32_t pci_id;    /* 0 for a mediated device */
};

/* Both fail with FABRIC_ERROR_DOWN. */
struct virt_guest *virt_guest_read(const char *xml, GError **error);
struct virt_node *virt_node_read(const char *xml, GError **error);
void virt_guest_free(void *guest);
void virt_node_free(void *node);

bool virt_is_shmem(const char *id);

/* Whether two ids name one device: a region is one whatever its size. */
bool virt_same_device(const char *a, const char *b);

/* The XML that plugs a device into a bus, or where libvirt likes if that is 0.
 * It is the caller's; NULL if the id has none of the three forms. */
char *virt_device_xml(const char *id, int bus);
