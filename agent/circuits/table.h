/* SPDX-License-Identifier: GPL-2.0-or-later */
/* All the circuits that cross one node or switch, and the drivers that make its
 * kernel agree with them. */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "common/conf.h"

/* Every frame of a circuit goes from and to an address that begins so. */
#define CIRCUIT_MAC_PREFIX "02:68:67:63:"

/* An interface of this host that a link is plugged into. */
struct cable {
    const char *name;
    int64_t bandwidth;
    const char *fault; /* why it carries nothing, or NULL */
};

struct circuit {
    int number;
    int64_t rate, uid; /* a rate of 0 reserves nothing */
    struct {
        const struct cable *toward; /* NULL if the end is here */
        char port[16], mac[18], address[16];
    } ends[2];
};

struct table {
    json_t *message;
    json_int_t serial;
    struct cable *cables;
    struct circuit *circuits;
    size_t cable_count, circuit_count;
};

/* Checks a `circuits` message, so that no text of it can be more than a word to
 * the tools. NULL on failure. */
struct table *table_new(json_t *message, struct err *err);
void table_free(struct table *table);

/* Calls block, in a process of their own. They rely on nothing but the kernel's
 * state, so they may be killed and repeated. `links` holds what `ip -details
 * -json link` says of each interface, by name. */
struct switch_driver {
    /* Why an interface that has a carrier cannot take circuits, or NULL. */
    const char *(*fault)(const json_t *link);
    /* Leaves exactly the table's circuits, and does not disturb those that
     * stay. It passes over cables with a fault. */
    bool (*apply)(const struct table *table, json_t *links, struct err *err);
};

extern const struct switch_driver bridge_driver, node_driver;
