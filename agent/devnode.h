/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Character device nodes, and who may open them. `root` stands before every
 * path, and is empty on a real node. */
#pragma once

#include <stddef.h>
#include <sys/sysmacros.h>
#include <sys/types.h>

#include "common/err.h"

enum {
    DEVNODES_MAX = 16
};

struct devnode {
    char path[64]; /* such as /dev/nvidia0 */
    dev_t number;
};

struct devnodes {
    size_t count;
    struct devnode items[DEVNODES_MAX];
};

/* Adds /dev/NAME, unless the number is there already or the list is full. */
void devnodes_add(struct devnodes *nodes, const char *name, dev_t number);
bool devnodes_have(const struct devnodes *nodes, dev_t number);

/* The major number that /proc/devices gives a character driver, or -1. */
int devnode_major(const char *root, const char *driver);

/* Makes the node with this mode if it is missing or has other numbers. */
bool devnode_make(const char *root, const struct devnode *node, mode_t mode,
                  struct err *err);

/* Makes the node, and lets exactly the agent's user and these open it.
 * *changed tells whether an existing node allowed anything else. */
bool devnode_restrict(const char *root, const struct devnode *node,
                      const uid_t *users, size_t count, bool *changed,
                      struct err *err);

/* The node's owners and access list, as a text that is the caller's. NULL if
 * devnode_restrict() could have left it so. */
char *devnode_describe(const char *root, const struct devnode *node);
bool devnode_restore(const char *root, const struct devnode *node,
                     const char *description, struct err *err);

/* Removes the node of a device that has gone, unless the kernel has given its
 * number to another. */
void devnode_remove(const char *root, const struct devnode *node);
