/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The host's side of the Graph500 search benchmark. What is returned is freed
 * with g_free(), and depends on nothing but the arguments. */
#pragma once

#include <glib.h>
#include <stdint.h>

enum {
    GRAPH_EDGE_FACTOR = 16,
    GRAPH_ROOTS = 64,
    GRAPH_NOBODY = -1, /* the parent of a vertex outside the tree */
};

struct edge {
    int64_t ends[2];
};

struct graph {
    struct edge *edges;
    size_t edge_count;
    size_t vertices; /* these two after graph_survey() */
    int64_t *degrees;
};

/* Some consecutive vertices. */
struct span {
    size_t first, count;
};

/* Row R has the neighbours from starts[R] up to starts[R + 1]. */
struct rows {
    int64_t *starts, *neighbours;
};

/* A Kronecker graph of 2^scale vertices. */
struct graph graph_generate(int scale, guint32 seed);
void graph_clear(struct graph *graph);

/* Counts the vertices, and their degrees without self-loops. */
void graph_survey(struct graph *graph);

/* A row for each vertex of `from`, with its neighbours in `to`. */
struct rows graph_rows(const struct graph *graph, struct span from,
                       struct span to);

/* Samples distinct vertices that have a neighbour, and returns how many. */
size_t graph_roots(const struct graph *graph, guint32 seed,
                   int64_t roots[GRAPH_ROOTS]);

/* Returns the rule that the tree breaks. Otherwise NULL, and `traversed` is the
 * number of the list's edges in the root's component. */
char *graph_validate(const struct graph *graph, int64_t root,
                     const int64_t *parents, size_t *traversed);
