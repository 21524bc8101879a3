/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Graph500's kernels 1 and 2. Each device owns a span of the vertices, and
 * finds their parents. After each level the devices exchange a bitmap of what
 * they found. Every rank has the whole edge list, and validates every tree. */
#include "contrib/workload/graph.h"
#include "contrib/workload/summary.h"
#include "contrib/workload/workload.h"

enum {
    SCALE_MAX = 40,
    WORD_BITS = 32,
    /* A level is bottom-up once its frontier has this share of the vertices,
     * or of the edges' ends. */
    PULL_SHARE = 16,
    /* The edge list, one device's rows while they are built, and the rest. */
    HOST_BYTES_PER_VERTEX = 2 * GRAPH_EDGE_FACTOR * sizeof(struct edge) + 64,
};

static const char kernels[] = {
#embed "bfs.cl"
    , 0};

static int scale = 18, seed = 1;

static const GOptionEntry options[] = {
    {"scale", 0, 0, G_OPTION_ARG_INT, &scale,
     "The graph has 2 to the power N vertices (18)", "N"},
    {"seed", 0, 0, G_OPTION_ARG_INT, &seed, "Of the graph and the roots (1)",
     "N"},
    {},
};

enum direction {
    PUSH,
    PULL,
    DIRECTIONS
};

/* What one device has. */
struct shard {
    struct span span;
    cl_mem starts[DIRECTIONS], neighbours[DIRECTIONS];
    cl_mem frontier, parents, found;
};

struct search {
    struct team *team;
    struct graph graph;
    size_t stride; /* vertices for each device: whole words of a bitmap */
    struct shard *shards;
    cl_uint *bitmap; /* the frontier */
    int64_t *list;   /* and the same, unless it has more than list_room */
    size_t list_room;
    int64_t *parents;
    double talking; /* seconds */
};

static size_t bitmap_bytes(size_t vertices)
{
    return (vertices + WORD_BITS - 1) / WORD_BITS * sizeof(cl_uint);
}

static void load_shard(const struct search *search, struct accel *accel,
                       struct shard *shard)
{
    const struct span all = {0, search->graph.vertices}, own = shard->span;
    const size_t word = sizeof(int64_t);

    for (int direction = 0; direction < DIRECTIONS; direction++) {
        const struct span from = direction == PUSH ? all : own;
        const struct rows rows =
            graph_rows(&search->graph, from, direction == PUSH ? own : all);

        shard->starts[direction] =
            accel_buffer(accel, (from.count + 1) * word, rows.starts);
        shard->neighbours[direction] = accel_buffer(
            accel, rows.starts[from.count] * word, rows.neighbours);
        g_free(rows.starts);
        g_free(rows.neighbours);
    }
    shard->frontier = accel_buffer(
        accel, MAX(search->list_room * word, bitmap_bytes(all.count)), nullptr);
    shard->parents = accel_buffer(accel, own.count * word, nullptr);
    shard->found = accel_buffer(accel, bitmap_bytes(own.count), nullptr);
}

/* Kernel 1. */
static void construct(struct search *search)
{
    const struct team *team = search->team;

    graph_survey(&search->graph);
    const size_t vertices = search->graph.vertices;
    search->stride = (vertices / WORD_BITS / team->total + 1) * WORD_BITS;
    search->list_room = vertices / PULL_SHARE + 1;
    search->shards = g_new0(struct shard, team->own->len);
    search->bitmap = g_malloc(bitmap_bytes(vertices));
    search->list = g_new(int64_t, search->list_room);
    search->parents = g_new(int64_t, vertices);
    TEAM_EACH (team, i, accel) {
        const size_t device = team->first + i;

        search->shards[i].span =
            (struct span){MIN(device * search->stride, vertices),
                          team_share(vertices, search->stride, device)};
        load_shard(search, accel, &search->shards[i]);
    }
}

/* Lists the frontier and returns its size, unless it is better pulled. */
static enum direction list_frontier(struct search *search, size_t *count)
{
    const size_t words = bitmap_bytes(search->graph.vertices) / sizeof(cl_uint);
    size_t ends = 0;

    *count = 0;
    for (size_t word = 0; word < words; word++)
        for (cl_uint bits = search->bitmap[word]; bits; bits &= bits - 1) {
            const size_t vertex = word * WORD_BITS + __builtin_ctz(bits);

            if (*count == search->list_room || vertex >= search->graph.vertices)
                return PULL;
            search->list[(*count)++] = (int64_t)vertex;
            ends += search->graph.degrees[vertex];
        }
    return ends > 2 * search->graph.edge_count / PULL_SHARE ? PULL : PUSH;
}

static void expand(struct accel *accel, const struct shard *shard,
                   enum direction direction, size_t listed)
{
    const cl_long first = (cl_long)shard->span.first;
    const cl_long count = (cl_long)shard->span.count;

    accel_fill(accel, shard->found, bitmap_bytes(count), 0);
    accel_run(
        accel, direction == PUSH ? "push" : "pull",
        direction == PUSH ? listed * ACCEL_GROUP : shard->span.count,
        (struct accel_argument[]){ACCEL_ARGUMENT(shard->starts[direction]),
                                  ACCEL_ARGUMENT(shard->neighbours[direction]),
                                  ACCEL_ARGUMENT(shard->frontier),
                                  ACCEL_ARGUMENT(shard->parents),
                                  ACCEL_ARGUMENT(shard->found),
                                  ACCEL_ARGUMENT(first),
                                  ACCEL_ARGUMENT(count),
                                  {}});
}

/* Replaces the frontier by the next. */
static bool visit_level(struct search *search, enum direction direction,
                        size_t listed, GError **error)
{
    struct team *team = search->team;
    const size_t size = bitmap_bytes(search->graph.vertices);
    const double began = accel_clock();

    TEAM_EACH (team, i, accel)
        accel_write(accel, search->shards[i].frontier, 0,
                    direction == PUSH ? listed * sizeof(int64_t) : size,
                    direction == PUSH ? (void *)search->list : search->bitmap);
    if (!team_wait(team, error))
        return false;
    const double sent = accel_clock();
    TEAM_EACH (team, i, accel)
        expand(accel, &search->shards[i], direction, listed);
    if (!team_wait(team, error))
        return false;
    const double expanded = accel_clock();
    TEAM_EACH (team, i, accel) {
        const struct shard *shard = &search->shards[i];

        accel_read(accel, shard->found, 0, bitmap_bytes(shard->span.count),
                   search->bitmap + shard->span.first / WORD_BITS);
    }
    const bool ok = team_wait(team, error) &&
                    team_exchange(team, search->bitmap, size,
                                  bitmap_bytes(search->stride), error);
    search->talking += sent - began + accel_clock() - expanded;
    return ok;
}

/* Kernel 2. It ends when each rank's part of the tree is in its memory. */
static bool find_tree(struct search *search, const int64_t *root,
                      GError **error)
{
    const size_t word = sizeof(int64_t);
    size_t listed = 1, levels = 0;

    memset(search->bitmap, 0, bitmap_bytes(search->graph.vertices));
    search->list[0] = *root;
    TEAM_EACH (search->team, i, accel) {
        const struct shard *shard = &search->shards[i];
        const size_t own = *root - shard->span.first;

        accel_fill(accel, shard->parents, shard->span.count * word,
                   GRAPH_NOBODY);
        if (own < shard->span.count)
            accel_write(accel, shard->parents, own * word, word, root);
    }
    for (enum direction direction = PUSH; direction == PULL || listed > 0;
         direction = list_frontier(search, &listed)) {
        if (++levels > search->graph.vertices)
            return accel_fail(error, "the search does not end");
        if (!visit_level(search, direction, listed, error))
            return false;
    }
    const double began = accel_clock();
    TEAM_EACH (search->team, i, accel) {
        const struct shard *shard = &search->shards[i];

        accel_read(accel, shard->parents, 0, shard->span.count * word,
                   search->parents + shard->span.first);
    }
    const bool ok = team_meet(search->team, error);
    search->talking += accel_clock() - began;
    return ok;
}

static bool time_search(struct search *search, int64_t root, double *seconds,
                        double *edges, GError **error)
{
    const size_t word = sizeof(int64_t);
    size_t traversed = 0;

    if (!team_meet(search->team, error))
        return false;
    const double began = accel_clock();
    if (!find_tree(search, &root, error))
        return false;
    *seconds = accel_clock() - began;
    if (!team_exchange(search->team, search->parents,
                       search->graph.vertices * word, search->stride * word,
                       error))
        return false;
    g_autofree char *broken =
        graph_validate(&search->graph, root, search->parents, &traversed);
    *edges = (double)traversed;
    return !broken || accel_fail(error, "the tree of root %zu is wrong: %s",
                                 (size_t)root, broken);
}

static bool search_all(struct search *search, json_t *report, GError **error)
{
    double times[GRAPH_ROOTS], edges[GRAPH_ROOTS], rates[GRAPH_ROOTS];
    int64_t roots[GRAPH_ROOTS];
    const size_t count = graph_roots(&search->graph, seed, roots);
    double total = 0;

    if (count == 0)
        return accel_fail(error, "the graph has only self-loops");
    /* A kernel's first launch may compile it. */
    if (!time_search(search, roots[0], times, edges, error))
        return false;
    search->talking = 0;
    for (size_t i = 0; i < count; i++) {
        if (!time_search(search, roots[i], &times[i], &edges[i], error))
            return false;
        rates[i] = edges[i] / times[i];
        total += times[i];
    }
    json_object_set_new(report, "NBFS", json_integer((json_int_t)count));
    summary_add(report, "time", times, count, false);
    summary_add(report, "nedge", edges, count, false);
    summary_add(report, "TEPS", rates, count, true);
    json_object_set_new(report, "communication_share",
                        json_real(search->talking / total));
    return true;
}

static bool run_bfs(struct team *team, json_t *report, GError **error)
{
    struct search search = {.team = team, .graph = graph_generate(scale, seed)};
    bool ok = team_meet(team, error);
    const double began = accel_clock();

    construct(&search);
    ok = ok && team_meet(team, error);
    json_object_update_new(report,
                           json_pack("{si si sf}", "SCALE", scale, "edgefactor",
                                     GRAPH_EDGE_FACTOR, "construction_time",
                                     accel_clock() - began));
    ok = ok && search_all(&search, report, error);
    graph_clear(&search.graph);
    g_free(search.shards);
    g_free(search.bitmap);
    g_free(search.list);
    g_free(search.parents);
    return ok;
}

static bool plan_bfs(size_t *most, GError **error)
{
    if (scale < 1 || scale > SCALE_MAX)
        return accel_fail(error, "--scale takes 1 to %d", SCALE_MAX);
    *most = sizeof(int64_t) << scale;
    return team_afford((double)((size_t)HOST_BYTES_PER_VERTEX << scale), error);
}

const struct workload bfs_workload = {
    .name = "bfs",
    .summary = "Search a Kronecker graph breadth first, by Graph500's rules",
    .options = options,
    .kernels = kernels,
    .plan = plan_bfs,
    .run = run_bfs,
};
