/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The pool devices that this node had, kept on disk so that they are closed
 * after a reboot before the broker has answered. Main thread only. */
#pragma once

#include <stdint.h>

struct claims;

struct claim {
    const char *address;
    uint32_t pci_id;
    const char *uuid; /* empty if unknown */
};

/* A file that cannot be read is logged, and counts as empty. */
struct claims *claims_load(const char *root);
void claims_free(struct claims *claims);

/* The name under which the device was claimed, or NULL. Devices are compared
 * by UUID if both have one, and else by address. */
const char *claims_find(const struct claims *claims, const struct claim *claim);

/* Both return at once; the disk follows. */
void claims_add(struct claims *claims, const char *name,
                const struct claim *claim);
void claims_remove(struct claims *claims, const char *name);
