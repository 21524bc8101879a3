/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The classes of devices. Each is a GRES of its name, and has its own stretch
 * of a node's slots: a slot's number is the stretch's first plus Slurm's index
 * of the device. A stretch ends where that of another class on the node begins.
 */
#pragma once

#include "common/paths.h"

enum device_class {
    DEVICE_GPU,
    DEVICE_FPGA,
    DEVICE_NIC,
    DEVICE_CLASSES,
};

#define FOR_CLASSES(class)                                                     \
    for (enum device_class class = DEVICE_GPU; class < DEVICE_CLASSES; class ++)

struct class_facts {
    const char *variable; /* that gives a task its devices' UUIDs */
    int first, most;      /* slots */
};

extern const char *const class_names[]; /* NULL ends it */
extern const struct class_facts class_facts[DEVICE_CLASSES];

/* -1 if the name, which may be NULL, is no class's. */
int class_find(const char *name);
