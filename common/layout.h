/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fabric as placement sees it: the configured graph, the enclosures and
 * peer groups that have been discovered since, and the load on each link. It
 * does no I/O. One thread at a time may use it, and it owns its names. */
#pragma once

#include "common/topo.h"

/* What a device in use is taken to put on each link of its path. */
#define LAYOUT_DEVICE_RATE INT64_C(32000000000)

/* What a path costs one device. See arrange.h for the other costs. */
enum {
    LAYOUT_HOP = 25,      /* for each link */
    LAYOUT_LOAD = 50,     /* and for each time that it would be full */
    LAYOUT_UNKNOWN = 400, /* for a path that no [links] section has */
};

/* Where a device sits. Each is an index in the layout, or -1. */
struct spot {
    int box, group;
};

/* An enclosure. */
struct layout_box {
    char *name;
    int vertex; /* -1 if only its fabric knows it */
    int group;
    unsigned survey; /* the one that found this cost */
    int cost;
    int last; /* for arrange() */
};

struct layout_group {
    char *name;
    enum conf_peer kind;
    int last; /* for arrange() */
};

/* The links from an enclosure up to a node. */
struct layout_route {
    int count;
    int links[TOPO_HOPS_MAX];
};

struct layout {
    const struct conf *conf;
    struct layout_box *boxes;
    struct layout_group *groups;
    int box_count, group_count;
    int64_t *load; /* bits per second on each link; its owner may add more */
    struct json_t *found; /* the boxes that were discovered */

    int node;        /* of the last survey */
    unsigned survey; /* its serial */
    struct layout_step *steps;
    int *queue;
};

/* The configuration must outlive it. NULL if memory runs out. */
struct layout *layout_new(const struct conf *conf);
void layout_free(struct layout *layout);

/* What is known of a device. Only the first two are never NULL. */
struct layout_clues {
    const char *fabric, *name, *id;
    const char *enclosure; /* as its fabric calls it */
};

/* The configuration has the first word, and then the fabric. */
struct spot layout_locate(struct layout *layout,
                          const struct layout_clues *clues);

/* Finds the paths to a node: those of fewest links, and of them the least
 * loaded. It visits the switches, and no other node or enclosure. */
void layout_survey(struct layout *layout, int node);
/* What the path from the box to the node of the last survey costs. */
int layout_cost(struct layout *layout, int box);
/* The route is empty if none is known. It surveys if it must. */
void layout_route(struct layout *layout, int node, int box,
                  struct layout_route *route);
/* Adds the load of so many devices, or takes it away. */
void layout_use(struct layout *layout, const struct layout_route *route,
                int devices);
