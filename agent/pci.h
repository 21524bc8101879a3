/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One PCI function as sysfs shows it. Nothing is cached. Returned text is the
 * caller's. */
#pragma once

#include <glib.h>
#include <stdint.h>

#include "agent/devnode.h"

enum {
    PCI_ADDRESS_SIZE = 20,
    PCI_BARS = 6,
};

struct pci {
    const char *root; /* stands before every path; empty on a real node */
    char address[PCI_ADDRESS_SIZE];
};

struct pci_bar {
    uint64_t start, size;
    bool memory, prefetchable, assigned;
};

bool pci_is_address(const char *text);
struct pci pci_at(const char *root, const char *address);

/* Every function, as an array of struct pci. */
GArray *pci_list(const char *root);

char *pci_path(const struct pci *pci, const char *attribute);
char *pci_read(const struct pci *pci, const char *attribute);
bool pci_has(const struct pci *pci, const char *attribute);

/* vendor << 16 | device, or 0 if it is not there. */
uint32_t pci_id(const struct pci *pci);

/* Tells this device from the last and the next at its address; 0 if it is not
 * there. */
uint64_t pci_instance(const struct pci *pci);

/* Device and function of the bridge above it, or NULL. */
char *pci_port(const struct pci *pci);

/* The addresses of the bridges above it, from the root down. */
char **pci_bridges(const struct pci *pci);

/* Whether a bridge's Access Control Services keep traffic from going straight
 * from one of the devices below it to another. */
bool pci_redirects_peers(const struct pci *pci);

/* Whether the address is its own, or that of a bridge on the way to it. */
bool pci_is_at_or_below(const struct pci *pci, const char *address);

/* An unused BAR has no size. */
bool pci_read_bars(const struct pci *pci, struct pci_bar bars[PCI_BARS],
                   struct err *err);
/* The bytes of its prefetchable BARs; 0 if they cannot be read. */
uint64_t pci_memory_size(const struct pci *pci);
bool pci_check_bars(const struct pci *pci, struct err *err);

/* Adds the character devices that drivers have registered below it. */
void pci_find_nodes(const struct pci *pci, struct devnodes *nodes);

/* The PCIe Device Serial Number, or 0. */
uint64_t pci_serial(const struct pci *pci);

/* Uncorrectable PCIe errors since it arrived. */
uint64_t pci_errors(const struct pci *pci);

/* Both may block in the kernel for ever. Removal is by slot power where the
 * function has a hot-plug slot. */
bool pci_remove(const struct pci *pci, struct err *err);
bool pci_rescan(const char *root, struct err *err);
