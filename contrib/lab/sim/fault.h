/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The faults that stand in a world. hotgres-lab(8) says what each does. */
#ifndef SIM_FAULT_H
#define SIM_FAULT_H

#include "world.h"

enum fault_kind {
    /* Of API calls. */
    FAULT_STALL,
    FAULT_SLOW,
    FAULT_LATE,
    FAULT_ERROR,
    FAULT_NO_REPLY,
    FAULT_NONSENSE,
    FAULT_EMPTY,
    FAULT_MISSING_FIELDS,
    FAULT_HUGE,
    FAULT_SLOW_REPLY,
    FAULT_SLOW_TASK,
    FAULT_FAIL,
    /* Of the hardware. */
    FAULT_UNSEEN,
    FAULT_NEEDS_RESCAN,
    FAULT_LATE_DRIVER,
    FAULT_NO_BAR,
    FAULT_UNSET_BAR,
    FAULT_NO_UUID,
    FAULT_STUCK_REMOVAL,
    FAULT_PULL,
    FAULT_KINDS,
};

enum call_kind {
    CALL_ATTACH,
    CALL_DETACH,
    CALL_READ,
    CALL_OTHER,
    CALL_ANY,
};

/* What an API request is about. Its device and host may be NULL. */
struct call {
    enum call_kind kind;
    struct fabric *fabric;
    struct device *device;
    struct host *host;
};

struct fault {
    unsigned id;
    enum fault_kind kind;
    struct call scope; /* NULL members match everything */
    int times;         /* strikes left, or FOREVER */
    int ms;            /* or FOREVER: until cleared */
    int status;
};

/* Sets a fault from its name and KEY=VALUE words. */
bool fault_add(struct world *world, char *const *words, GError **error);

/* Clears the faults of that name, or all when it is NULL. */
bool fault_clear(struct world *world, const char *name, GError **error);

bool fault_stands(const struct world *world, unsigned id);

/* If such a fault applies, uses up one strike and copies it to *out, if any. */
bool fault_on_call(struct world *world, enum fault_kind kind,
                   const struct call *call, struct fault *out);
bool fault_on_device(struct world *world, enum fault_kind kind,
                     struct device *device, struct fault *out);

#endif
