/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker and the agents agree on about virtual circuits. */
#pragma once

#include <string.h>

enum {
    CIRCUITS_MAX = 32768, /* so that an end's number has 16 bits */
    /* These keep a table, and a grant's map, within one frame. */
    CIRCUITS_PER_SWITCH_MAX = 4096,
    CIRCUITS_PER_NODE_MAX = 1024,
    CIRCUIT_CABLES_MAX = 1024, /* of one switch or node */
};

/* A virtual port's name, from the circuit's number and its end, 'a' or 'b'. */
#define CIRCUIT_PORT_PREFIX "hgc"
#define CIRCUIT_PORT_FORMAT CIRCUIT_PORT_PREFIX "%d%c"

static inline bool circuit_is_interface(const char *name)
{
    const size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz"
                                       "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                       "0123456789._-");

    return length > 0 && length < 16 && !name[length];
}
