/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Lays circuits over the cables of the fabric, and keeps account of their room.
 * It has no I/O, and the same calls always give the same paths. */
#pragma once

#include "common/topo.h"

/* It has no hops if both ends are on one node. */
struct path {
    int ends[2]; /* vertices of nodes */
    int hops;
    int links[TOPO_HOPS_MAX]; /* from the first end on */
};

/* A circuit carries both directions, so one account serves for both. */
struct link_use {
    int64_t reserved;
    int circuits;
    bool cable;   /* see topo_is_cable() */
    bool down[2]; /* at that end; the caller's to set */
};

struct vertex_use {
    int circuits;
    bool down; /* the caller's to set */

    /* The best way here, in the search of that number. */
    uint64_t search;
    int hops, link;
    int64_t share;
};

struct network {
    const struct topo *topo;
    struct link_use *links;
    struct vertex_use *vertices;
    int *queue;
    uint64_t searches;
};

/* Everything is up and idle. The configuration must outlive it. */
struct network *network_new(const struct conf *conf);
void network_free(struct network *network);

/* Completes the paths between their ends and takes the rate along each, or else
 * takes nothing and returns one that found no room. They are those of a shape.
 */
const struct path *network_route(struct network *network, struct path *paths,
                                 int count, int64_t rate);

/* Takes a path's room if sign is 1, and gives it back if it is -1. */
void network_take(struct network *network, const struct path *path,
                  int64_t rate, int sign);

/* The most nodes, each with cables for so many circuits of the rate, that paths
 * of that rate join. It disregards what is taken or down. */
int network_most_nodes(struct network *network, int64_t rate, int circuits);

/* Fills in the hops + 1 vertices of a path, in order. */
void path_vertices(const struct topo *topo, const struct path *path,
                   int vertices[static TOPO_HOPS_MAX + 1]);
