/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A tree is validated against the edge list, and never against the rows that
 * the search used. */
#include "contrib/workload/graph.h"

/* The initiator: the chances of the adjacency matrix's quarters. */
constexpr double A = 0.57;
constexpr double B = 0.19;
constexpr double C = 0.19;

enum {
    OUTSIDE = -1, /* the level of a vertex that is not in the tree */
    UNKNOWN = -2,
};

static size_t pick(GRand *random, size_t count)
{
    const uint64_t high = g_rand_int(random);

    return (high << 32 | g_rand_int(random)) % count;
}

static int64_t *shuffled(GRand *random, size_t count)
{
    int64_t *order = g_new0(int64_t, count);

    for (size_t i = 0; i < count; i++) {
        const size_t place = pick(random, i + 1);

        order[i] = order[place];
        order[place] = (int64_t)i;
    }
    return order;
}

/* Edges are drawn independently, so their order is a random one already. */
struct graph graph_generate(int scale, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    int64_t *names = shuffled(random, (size_t)1 << scale);
    const size_t count = (size_t)GRAPH_EDGE_FACTOR << scale;
    struct edge *edges = g_new(struct edge, count);

    for (size_t i = 0; i < count; i++) {
        size_t row = 0, column = 0;

        for (int bit = 0; bit < scale; bit++) {
            const double draw = g_rand_int(random) * 0x1p-32;
            const int quarter =
                (draw >= A) + (draw >= A + B) + (draw >= A + B + C);

            row = row << 1 | quarter >> 1;
            column = column << 1 | (quarter & 1);
        }
        edges[i] = (struct edge){{names[row], names[column]}};
    }
    g_free(names);
    return (struct graph){.edges = edges, .edge_count = count};
}

void graph_clear(struct graph *graph)
{
    g_clear_pointer(&graph->edges, g_free);
    g_clear_pointer(&graph->degrees, g_free);
}

void graph_survey(struct graph *graph)
{
    const struct edge *end = graph->edges + graph->edge_count;
    int64_t last = 0;

    for (const struct edge *edge = graph->edges; edge < end; edge++)
        last = MAX(last, MAX(edge->ends[0], edge->ends[1]));
    graph->vertices = last + 1;
    graph->degrees = g_new0(int64_t, graph->vertices);
    for (const struct edge *edge = graph->edges; edge < end; edge++)
        for (int side = 0; side < 2; side++)
            graph->degrees[edge->ends[side]] += edge->ends[0] != edge->ends[1];
}

/* Moves each row's cursor past its neighbours, and stores them if it can. */
static void spread(const struct graph *graph, struct span from, struct span to,
                   int64_t *cursors, int64_t *neighbours)
{
    for (size_t i = 0; i < graph->edge_count; i++)
        for (int side = 0; side < 2; side++) {
            const size_t vertex = graph->edges[i].ends[side];
            const size_t other = graph->edges[i].ends[!side];

            if (vertex == other || vertex - from.first >= from.count ||
                other - to.first >= to.count)
                continue;
            const int64_t place = cursors[vertex - from.first]++;
            if (neighbours)
                neighbours[place] = (int64_t)other;
        }
}

struct rows graph_rows(const struct graph *graph, struct span from,
                       struct span to)
{
    int64_t *starts = g_new0(int64_t, from.count + 2);

    /* Shifted by two for counting and by one for storing, the cursors end up as
     * the starts. */
    spread(graph, from, to, starts + 2, nullptr);
    for (size_t row = 2; row < from.count + 2; row++)
        starts[row] += starts[row - 1];
    int64_t *neighbours = g_new(int64_t, starts[from.count + 1] + 1);
    spread(graph, from, to, starts + 1, neighbours);
    return (struct rows){starts, neighbours};
}

size_t graph_roots(const struct graph *graph, guint32 seed,
                   int64_t roots[GRAPH_ROOTS])
{
    g_autoptr(GRand) random = g_rand_new_with_seed(~seed);
    int64_t *order = shuffled(random, graph->vertices);
    size_t count = 0;

    for (size_t i = 0; i < graph->vertices && count < GRAPH_ROOTS; i++)
        if (graph->degrees[order[i]] > 0)
            roots[count++] = order[i];
    g_free(order);
    return count;
}

/* A level is its parent's plus one, so the second rule holds by this. */
static char *find_levels(size_t vertices, int64_t root, const int64_t *parents,
                         int32_t *levels)
{
    if (parents[root] != root)
        return g_strdup("the root is not its own parent");
    for (size_t v = 0; v < vertices; v++) {
        if (parents[v] != GRAPH_NOBODY && (size_t)parents[v] >= vertices)
            return g_strdup_printf("the parent of %zu is not a vertex", v);
        levels[v] = parents[v] == GRAPH_NOBODY ? OUTSIDE : UNKNOWN;
    }
    levels[root] = 0;
    for (size_t v = 0; v < vertices; v++) {
        size_t top = v, height = 0;

        for (; levels[top] == UNKNOWN; top = parents[top])
            if (++height > vertices)
                return g_strdup_printf("there is a cycle above %zu", v);
        if (height > 0 && levels[top] == OUTSIDE)
            return g_strdup_printf("%zu does not lead to the root", v);
        for (size_t u = v; u != top; u = parents[u])
            levels[u] = levels[top] + (int32_t)height--;
    }
    return nullptr;
}

/* The other three rules. `joined` is all false. */
static char *check_edges(const struct graph *graph, const int64_t *parents,
                         const int32_t *levels, bool *joined, size_t *traversed)
{
    *traversed = 0;
    for (size_t i = 0; i < graph->edge_count; i++) {
        const size_t u = graph->edges[i].ends[0], v = graph->edges[i].ends[1];

        if ((levels[u] == OUTSIDE) != (levels[v] == OUTSIDE))
            return g_strdup_printf(
                "it has only one of the neighbours %zu and %zu", u, v);
        if (ABS(levels[u] - levels[v]) > 1)
            return g_strdup_printf(
                "the neighbours %zu and %zu are at levels %d and %d", u, v,
                levels[u], levels[v]);
        *traversed += levels[u] != OUTSIDE;
        joined[u] |= parents[u] == (int64_t)v;
        joined[v] |= parents[v] == (int64_t)u;
    }
    for (size_t v = 0; v < graph->vertices; v++)
        if (levels[v] > 0 && !joined[v])
            return g_strdup_printf("no edge joins %zu to its parent", v);
    return nullptr;
}

char *graph_validate(const struct graph *graph, int64_t root,
                     const int64_t *parents, size_t *traversed)
{
    int32_t *levels = g_new0(int32_t, graph->vertices);
    bool *joined = g_new0(bool, graph->vertices);
    char *broken = find_levels(graph->vertices, root, parents, levels);

    if (!broken)
        broken = check_edges(graph, parents, levels, joined, traversed);
    g_free(levels);
    g_free(joined);
    return broken;
}
