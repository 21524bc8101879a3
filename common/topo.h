/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The fabric as a graph: nodes, switches and enclosures, joined by links. It is
 * part of the configuration, and as immutable. Only switches forward. */
#pragma once

#include "common/conf.h"

enum {
    TOPO_HOPS_MAX = 16, /* links in a path; a longer one counts as none */
};

enum topo_kind {
    TOPO_NODE,
    TOPO_SWITCH,
    TOPO_ENCLOSURE,
};

/* A link as one of its ends sees it. */
struct topo_edge {
    int link, vertex; /* the vertex at its other end */
};

struct topo_vertex {
    const char *name;
    enum topo_kind kind;
    int index;               /* in conf's nodes, bridges or enclosures */
    struct topo_edge *edges; /* those that lead to switches come first */
    int edge_count;
    int group; /* of an enclosure: the [peers] section that has it, or -1 */
};

struct topo_link {
    int ends[2];       /* vertices */
    char *ports[2];    /* the interface at each end, or NULL */
    int64_t bandwidth; /* bits per second, in each direction */
    int line;
};

/* Vertices are numbered nodes first, so a node's is its index in conf. */
struct topo {
    struct topo_vertex *vertices;
    struct topo_link *links;
    int vertex_count, link_count;
    int first_switch, first_enclosure;
    struct topo_edge *edges;
    struct json_t *names; /* every name, after a letter for its kind */
};

/* For conf_check(), whose errors these are. */
struct topo *topo_new(const struct conf *conf, struct err *err);
void topo_free(struct topo *topo);

/* Each returns -1 if there is none. The text may be NULL. */
int topo_find(const struct topo *topo, const char *name);
/* The index of a [peers] section. */
int topo_find_group(const struct topo *topo, const char *name);
/* The vertex of the enclosure that a fabric calls so. */
int topo_enclosure_by_id(const struct topo *topo, const char *id);
/* The vertex of the enclosure whose `devices` has this name or id. */
int topo_enclosure_of(const struct topo *topo, const char *device);
/* The [peers] section whose `devices` has this name or id. */
int topo_group_of(const struct topo *topo, const char *device);

/* Whether circuits may take the link: it joins a switch that has a driver to
 * another or to a node, and names both interfaces. */
bool topo_is_cable(const struct conf *conf, const struct topo *topo, int link);
