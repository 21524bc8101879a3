/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The generator, the validation and the statistics of hotgres-workload bfs. */
#include <math.h>

#include "contrib/workload/graph.h"
#include "contrib/workload/summary.h"
#include "tests/unit/main.h"

/* A square 0-1-3-2 with the tail 3-4, a self-loop, a repeated edge, the lone 5,
 * and the separate 6-7. */
static const struct edge small[] = {{{0, 1}}, {{2, 0}}, {{1, 3}}, {{2, 3}},
                                    {{3, 4}}, {{4, 4}}, {{1, 0}}, {{6, 7}}};

static const struct {
    int64_t parents[8];
    const char *broken;
} trees[] = {
    {{0, 0, 0, 1, 3, -1, -1, -1}, nullptr},
    {{0, 0, 0, 2, 3, -1, -1, -1}, nullptr},
    {{1, 0, 0, 1, 3, -1, -1, -1}, "the root is not its own parent"},
    {{0, 0, 0, 1, 8, -1, -1, -1}, "the parent of 4 is not a vertex"},
    {{0, 0, 0, 1, -2, -1, -1, -1}, "the parent of 4 is not a vertex"},
    {{0, 0, 0, 4, 3, -1, -1, -1}, "there is a cycle above 3"},
    {{0, 0, 0, 1, 4, -1, -1, -1}, "there is a cycle above 4"},
    {{0, 0, 0, 1, 3, -1, 7, -1}, "6 does not lead to the root"},
    {{0, 0, 3, 1, 3, -1, -1, -1},
     "the neighbours 2 and 0 are at levels 3 and 0"},
    {{0, 0, 0, 1, -1, -1, -1, -1}, "it has only one of the neighbours 3 and 4"},
    {{0, 0, 0, 0, 3, -1, -1, -1}, "no edge joins 3 to its parent"},
    {{0, 0, 0, 1, 3, 0, -1, -1}, "no edge joins 5 to its parent"},
    {{0, 0, 0, 1, 3, -1, 0, 6}, "no edge joins 6 to its parent"},
};

static struct graph small_graph(void)
{
    struct graph graph = {.edges = g_memdup2(small, sizeof(small)),
                          .edge_count = LENGTH(small)};

    graph_survey(&graph);
    return graph;
}

START_TEST(validation_names_the_rule_that_a_tree_breaks)
{
    struct graph graph = small_graph();
    size_t traversed = 0;
    g_autofree char *broken =
        graph_validate(&graph, 0, trees[_i].parents, &traversed);

    ck_assert_pstr_eq(broken, trees[_i].broken);
    if (!broken)
        ck_assert_uint_eq(traversed, 7);
    graph_clear(&graph);
}
END_TEST

START_TEST(roots_are_distinct_and_have_a_neighbour)
{
    struct graph graph = small_graph();
    int64_t roots[GRAPH_ROOTS];
    unsigned seen = 0;

    ck_assert_uint_eq(graph_roots(&graph, _i, roots), 7);
    for (int i = 0; i < 7; i++)
        seen |= 1U << roots[i];
    ck_assert_uint_eq(seen, 0xff & ~(1U << 5));
    graph_clear(&graph);
}
END_TEST

/* The textbook search. */
static void search(const struct graph *graph, int64_t root, int64_t *parents,
                   int *levels)
{
    const struct span all = {0, graph->vertices};
    const struct rows rows = graph_rows(graph, all, all);
    int64_t *queue = g_new(int64_t, all.count);
    size_t end = 0;

    for (size_t v = 0; v < all.count; v++)
        parents[v] = levels[v] = -1;
    parents[root] = queue[end++] = root;
    levels[root] = 0;
    for (size_t next = 0; next < end; next++) {
        const int64_t u = queue[next];

        for (int64_t i = rows.starts[u]; i < rows.starts[u + 1]; i++) {
            const int64_t v = rows.neighbours[i];

            if (levels[v] < 0) {
                parents[v] = u;
                levels[v] = levels[u] + 1;
                queue[end++] = v;
            }
        }
    }
    g_free(queue);
    g_free(rows.starts);
    g_free(rows.neighbours);
}

static bool has_edge(const struct graph *graph, int64_t u, int64_t v)
{
    for (size_t i = 0; i < 2 * graph->edge_count; i++)
        if (graph->edges[i / 2].ends[i % 2] == u &&
            graph->edges[i / 2].ends[!(i % 2)] == v)
            return true;
    return false;
}

START_TEST(another_parent_passes_only_if_it_is_a_neighbour_one_level_up)
{
    struct graph graph = graph_generate(6, _i);
    int64_t roots[GRAPH_ROOTS], parents[64];
    int levels[64];
    size_t traversed = 0;

    graph_survey(&graph);
    ck_assert_uint_gt(graph_roots(&graph, _i, roots), 0);
    search(&graph, roots[0], parents, levels);
    for (int64_t v = 0; v < (int64_t)graph.vertices; v++) {
        const int64_t right = parents[v];

        for (int64_t u = -1; u < (int64_t)graph.vertices; u++) {
            const bool valid = u == right || (u >= 0 && levels[v] > 0 &&
                                              levels[u] == levels[v] - 1 &&
                                              has_edge(&graph, u, v));

            parents[v] = u;
            g_autofree char *broken =
                graph_validate(&graph, roots[0], parents, &traversed);
            ck_assert_int_eq(!broken, valid);
        }
        parents[v] = right;
    }
    graph_clear(&graph);
}
END_TEST

static void assert_near(double count, double expected)
{
    ck_assert_double_eq_tol(count, expected, 4 * sqrt(expected));
}

/* A + D at each bit makes a self-loop, and A + B at each the busiest vertex. */
START_TEST(the_generator_follows_the_initiator)
{
    struct graph graph = graph_generate(12, _i);
    size_t loops = 0, busiest = 0;

    graph_survey(&graph);
    ck_assert_uint_eq(graph.edge_count, 16 << 12);
    ck_assert_uint_le(graph.vertices, 1 << 12);
    for (size_t i = 0; i < graph.edge_count; i++)
        loops += graph.edges[i].ends[0] == graph.edges[i].ends[1];
    for (size_t v = 0; v < graph.vertices; v++)
        if (graph.degrees[v] > graph.degrees[busiest])
            busiest = v;
    assert_near((double)loops, (16 << 12) * pow(0.62, 12));
    assert_near((double)graph.degrees[busiest],
                2 * (16 << 12) * (pow(0.76, 12) - pow(0.57, 12)));
    ck_assert_msg(busiest != 0, "the vertices are not permuted");
    graph_clear(&graph);
}
END_TEST

static void assert_field(const json_t *report, const char *key, double value)
{
    ck_assert_double_eq_tol(json_real_value(json_object_get(report, key)),
                            value, 1e-4);
}

START_TEST(rates_have_a_harmonic_mean)
{
    double values[] = {4, 1, 2, 4};
    json_t *report = json_object();

    summary_add(report, "time", values, 4, false);
    summary_add(report, "TEPS", values, 4, true);
    assert_field(report, "min_time", 1);
    assert_field(report, "firstquartile_time", 1.5);
    assert_field(report, "median_time", 3);
    assert_field(report, "max_time", 4);
    assert_field(report, "mean_time", 2.75);
    assert_field(report, "stddev_time", 1.5);
    assert_field(report, "harmonic_mean_TEPS", 2);
    assert_field(report, "harmonic_stddev_TEPS", 0.8165);
    json_decref(report);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, validation_names_the_rule_that_a_tree_breaks, 0,
                        LENGTH(trees));
    tcase_add_loop_test(tests, roots_are_distinct_and_have_a_neighbour, 0, 2);
    tcase_add_loop_test(
        tests, another_parent_passes_only_if_it_is_a_neighbour_one_level_up, 0,
        4);
    tcase_add_loop_test(tests, the_generator_follows_the_initiator, 0, 3);
    tcase_add_test(tests, rates_have_a_harmonic_mean);
}
