/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * The files that a kernel would show of a container host's PCI devices. A tree
 * is a directory with sys/, dev/ and driver/ (for /proc/driver) in it. A path
 * of a function is its DEVPATH: /devices/pci0000:10/.../0000:13:00.0.
 *
 * Failing to write a tree ends the simulator: it could no longer be trusted.
 */
#ifndef SIM_TREE_H
#define SIM_TREE_H

#include "world.h"

enum bar_state {
    BAR_ASSIGNED,
    BAR_ZEROED, /* what Linux leaves of a BAR that it gave up on */
    BAR_UNSET,  /* sized, flagged IORESOURCE_UNSET, and at no address */
};

void tree_create(const char *tree);

/* Returns the name of a function's file, as the simulator reaches it. */
char *tree_file(const char *tree, const char *path, const char *name);

/* Returns the PCI address within a path. */
const char *tree_address(const char *path);

void tree_add_function(const char *tree, const char *path,
                       const struct model *model, enum bar_state bars);
void tree_remove_function(const char *tree, const char *path);

/* Makes an empty file that root may write, or a FIFO, on which writers hang. */
void tree_make_trigger(const char *file, bool hangs);

/* What the driver adds: NVIDIA's for a GPU, uio for an FPGA, and the RDMA core
 * for a NIC. The UUID may be NULL. */
void tree_bind(const char *tree, const char *path, const struct model *model,
               const char *uuid, unsigned minor);
void tree_unbind(const char *tree, const char *path, const struct model *model,
                 unsigned minor);

#endif
