/* SPDX-License-Identifier: GPL-2.0-or-later */
/* NVIDIA's libraries, loaded when needed. They stay loaded and keep the GPUs
 * open, so those that take a device are for a process that is about to end. */
#pragma once

#include "agent/vendor.h"

/* The functions that every use of NVML needs. */
struct nvml {
    int (*start)(void);
    int (*find)(const char *address, void **gpu);
    const char *(*explain)(int status);
};

/* Fills those in, and returns the function of that name, or NULL. */
void *nvlibs_load(struct nvml *nvml, const char *name, struct err *err);

/* Fills VENDOR_UUID_SIZE bytes at most. */
bool nvlibs_ask_uuid(const struct pci *pci, char *uuid, struct err *err);

/* In GiB, rounded up; 0 if NVML cannot tell. */
unsigned nvlibs_ask_size(const struct pci *pci);

/* For SLOT_MAX devices at most. */
bool nvlibs_ask_peers(const struct pci *devices, size_t count,
                      struct vendor_peers *answer, struct err *err);

/* Zeroes all the memory that a process can allocate. */
bool nvlibs_overwrite(const struct pci *pci, struct err *err);
