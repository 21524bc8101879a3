/* SPDX-License-Identifier: GPL-2.0-or-later */
/* When a node's owned devices are lent. Pure: no I/O and no clock. */
#pragma once

#include <stdint.h>

enum policy_sense {
    POLICY_LOGINS,
    POLICY_VRAM,
    POLICY_CPU,
    POLICY_SENSES
};

enum policy_reading {
    POLICY_PENDING, /* its sensor has only just started, or had no basis */
    POLICY_QUIET,
    POLICY_BUSY,
    POLICY_FAILED,
};

enum {
    /* Use of memory or CPU ends a loan once it has lasted this many ms. */
    POLICY_PATIENCE = 1500
};

struct policy_input {
    int64_t now;    /* ms, above 0, of a clock that does not jump */
    int64_t settle; /* ms */
    bool allowed, in_hours;
    enum policy_reading readings[POLICY_SENSES];
};

/* Zeroed, it lends nothing. With `lent` set, it takes up a loan. */
struct policy {
    bool lent;
    const char *reason; /* static; NULL while lent */
    int64_t quiet_since, busy_since[POLICY_SENSES];
};

void policy_decide(struct policy *policy, const struct policy_input *input);
