/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What differs between makers of devices: one constant table each, chosen by
 * PCI vendor. A member that is NULL has nothing to do. Those marked "slow" run
 * in a child process under a deadline; the others only read the kernel's files
 * and run on the main loop. */
#pragma once

#include "agent/pci.h"
#include "common/conf.h"

enum {
    VENDOR_UUID_SIZE = 96
};

struct minor_range {
    unsigned major, first, last;
};

/* What a bound driver tells of a device. */
struct facts {
    char uuid[VENDOR_UUID_SIZE]; /* empty if unknown */
    struct devnodes own;
    struct devnodes shared; /* that every user of any such device needs */
    unsigned vram_gb;       /* in GiB, as makers count; 0 if unknown */
    bool needs_prepare;
};

/* A service of the vendor's that keeps idle devices open. */
struct vendor_daemon {
    const char *command;     /* as the kernel cuts it */
    const char *accounts[3]; /* that it may run under besides root */
};

/* What a driver says of the paths between some devices. */
struct vendor_peers {
    bool linked;        /* each two have a link of their own, outside PCIe */
    bool unlinked;      /* some two are known to have none */
    char obstacle[160]; /* why two cannot read each other's memory, or empty */
};

struct vendor {
    uint16_t id;
    /* Where the nodes that jobs need can be. Major 0: nowhere known. */
    struct minor_range guard;
    const struct vendor_daemon *daemon;

    /* Adds to zeroed facts. Fails, saying what is awaited, while the driver
     * has not finished with the device. */
    bool (*read)(const struct pci *pci, struct facts *facts, struct err *err);
    /* Slow. Brings about what read() missed, and may fill in the uuid. */
    bool (*prepare)(const struct pci *pci, struct facts *facts,
                    struct err *err);
    /* Logs what keeps users less well apart on this node. */
    void (*caution)(const char *root);

    /* Present if the driver wipes what a process frees; fails if it has been
     * told not to. */
    bool (*scrubs)(const struct pci *pci, struct err *err);
    /* Slow. Wipes all that a user can reach. Needed after each user unless the
     * driver scrubs, and when the device comes from a host that crashed. */
    bool (*overwrite)(const struct pci *pci, struct err *err);
    /* Slow. The vram_gb that read() missed, or 0. It is asked after an
     * overwrite, which every device has once, so no other job waits for it. */
    unsigned (*memory_size)(const struct pci *pci);

    /* For hotgres-sensor. The bytes of its memory that are in use, but not by
     * these processes, an array of int. Without it nothing can be lent. */
    bool (*memory_used)(const struct pci *pci, const GArray *pids,
                        uint64_t *bytes, struct err *err);

    /* Slow. Makes the driver's services let go before a removal. If it sets
     * *changed and the removal is abandoned, resume() undoes it. */
    bool (*quiesce)(const struct pci *pci, bool *changed, struct err *err);
    bool (*resume)(const struct pci *pci, struct err *err);
    /* Slow. Fills in a zeroed answer. */
    bool (*peers)(const struct pci *devices, size_t count,
                  struct vendor_peers *answer, struct err *err);
    /* Slow. After a removal: whether the driver still serves the others. */
    bool (*survived)(const char *root, struct err *err);
};

extern const struct vendor vendor_amd, vendor_nvidia, vendor_other;

/* Never NULL. */
const struct vendor *vendor_find(uint32_t pci_id);
const struct vendor *vendor_for(const struct conf_type *type);
