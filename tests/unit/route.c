/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Paths for circuits: whole, within every cable's bandwidth, all or none. */
#include <glib.h>

#include "broker/circuits/route.h"
#include "common/circuit.h"
#include "tests/unit/main.h"

enum {
    NODES = 6,
    SWITCHES = 4,
    JOBS = 12,
    PATHS = 6,
    M = 1000000,
};

static struct conf *conf;
static struct network *network;

static struct conf *configure(const char *lines, struct err *err)
{
    g_autofree char *text = g_strconcat(
        "[broker]\nhost = h\n[type t]\npci_id = 10de:20b0\n"
        "[fabric f]\ndriver = expether\n[hosts f]\n"
        "n0 = 0\nn1 = 1\nn2 = 2\nn3 = 3\nn4 = 4\nn5 = 5\n"
        "[switch s0]\ndriver = bridge\n[switch s1]\ndriver = bridge\n"
        "[switch s2]\ndriver = bridge\n[switch s3]\ndriver = Bridge\n"
        "[switch plain]\n[links all]\n",
        lines, nullptr);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct conf *result = conf_read(file, "f", err);

    fclose(file);
    return result;
}

static void build(const char *lines)
{
    struct err err;

    conf = configure(lines, &err);
    ck_assert_msg(conf, "%s", err.text);
    network = network_new(conf);
}

static void demolish(void)
{
    g_clear_pointer(&network, network_free);
    g_clear_pointer(&conf, conf_free);
}

/* The hops of one more circuit, or -1. */
static int lay(int from, int to, int64_t rate)
{
    struct path path = {.ends = {from, to}};

    return network_route(network, &path, 1, rate) ? -1 : path.hops;
}

START_TEST(a_full_cable_is_gone_round_until_none_is_left)
{
    build("n0/e = s0/a 100M\nn1/e = s1/a 100M\n"
          "s0/b = s1/b 10M\ns0/c = s2/a 10M\ns2/b = s1/c 10M\n");
    ck_assert_int_eq(lay(0, 1, 10 * M + 1), -1);
    ck_assert_int_eq(lay(0, 1, 10L * M), 3);
    ck_assert_int_eq(lay(1, 0, 10L * M), 4);
    ck_assert_int_eq(lay(0, 1, 0), -1);
    ck_assert_int_eq(lay(0, 0, 500L * M), 0);
}
END_TEST

START_TEST(circuits_without_a_rate_spread_over_equal_paths)
{
    build("n0/a = s0/a 10M\nn0/b = s0/b 10M\nn1/a = s0/c 10M\n");
    for (int i = 0; i < 6; i++)
        ck_assert_int_eq(lay(0, 1, 0), 2);
    ck_assert_int_eq(network->links[0].circuits, 3);
    ck_assert_int_eq(network->links[1].circuits, 3);
}
END_TEST

START_TEST(only_live_cables_and_driven_switches_forward)
{
    build("n0/a = s0/a 10M\nn1/a = s0/b 10M\nn1/b = s1/a 10M\nn2/a = s1/b 10M\n"
          "n0/b = plain/a 10M\nn2/b = plain/b 10M\nn3 = s0/c 10M\n"
          "n0/c = n4/a 10M\n");
    for (int node = 2; node <= 4; node++)
        ck_assert_int_eq(lay(0, node, M), -1);
    network->links[1].down[1] = true;
    ck_assert_int_eq(lay(0, 1, M), -1);
    network->links[1].down[1] = false;
    network->vertices[NODES + 1].down = true;
    ck_assert_int_eq(lay(1, 2, M), -1);
    ck_assert_int_eq(lay(0, 1, M), 2);
}
END_TEST

/* n0's short way takes the cable that n2 cannot do without. */
START_TEST(a_circuit_makes_way_for_one_that_has_no_other)
{
    struct path paths[] = {{.ends = {0, 1}}, {.ends = {2, 3}}};

    build("n0/a = s0/a 10M\nn2/a = s0/b 10M\nn1/a = s1/a 10M\nn3/a = s1/b 10M\n"
          "s0/c = s1/c 10M\nn0/b = s2/a 10M\ns2/b = s3/a 10M\n"
          "s3/b = s1/d 10M\n");
    ck_assert_ptr_null(network_route(network, paths, 2, 10L * M));
    ck_assert_int_eq(paths[0].hops, 4);
    ck_assert_int_eq(paths[1].hops, 3);
}
END_TEST

START_TEST(a_node_has_a_limit_of_circuits)
{
    build("n0/a = s0/a 10M\nn1/a = s0/b 10M\nn2/a = s0/c 10M\n");
    for (int i = 0; i < CIRCUITS_PER_NODE_MAX; i++)
        ck_assert_int_eq(lay(0, 1, 0), 2);
    ck_assert_int_eq(lay(2, 1, 0), -1);
    ck_assert_int_eq(lay(0, 2, 0), -1);
}
END_TEST

START_TEST(nodes_count_as_joined_only_at_the_rate)
{
    build("n0/a = s0/a 40M\nn1/a = s0/b 40M\nn2/a = s1/a 40M\n"
          "s0/c = s1/b 10M\n");
    ck_assert_int_eq(network_most_nodes(network, 10L * M, 4), 3);
    ck_assert_int_eq(network_most_nodes(network, 20L * M, 2), 2);
    ck_assert_int_eq(network_most_nodes(network, 20L * M, 3), 0);
}
END_TEST

static const char *const bad_lines[][2] = {
    {"n0/a\"b = s0/a 1G\n", "a\"b cannot be the name of a network interface"},
    {"n0/a = s0/sixteen-letters- 1G\n", "cannot be the name of a network"},
    {"[switch x]\ndriver = ovs\n", "bridge"},
};

START_TEST(a_bad_cable_is_refused)
{
    struct err err;

    ck_assert_ptr_null(configure(bad_lines[_i][0], &err));
    ck_assert_msg(strstr(err.text, bad_lines[_i][1]), "%s", err.text);
}
END_TEST

static void build_at_random(GRand *random)
{
    g_autoptr(GString) lines = g_string_new(nullptr);

    for (int i = 0; i < 2 * NODES + SWITCHES + 2; i++) {
        const int to = g_rand_int_range(random, 0, SWITCHES);
        const bool node = i < 2 * NODES;

        g_string_append_printf(
            lines, "%c%d/p%d = s%d/q%d %dM\n", node ? 'n' : 's',
            node ? i / 2
                 : (to + g_rand_int_range(random, 1, SWITCHES)) % SWITCHES,
            i, to, i, g_rand_int_range(random, 2, 20));
    }
    build(lines->str);
}

/* Walks the path by the configuration, and adds its rate to the loads. */
static void follow(const struct path *path, int64_t rate, int64_t *loads)
{
    int at = path->ends[0];

    for (int i = 0; i < path->hops; i++) {
        const int *ends = conf->topo->links[path->links[i]].ends;

        ck_assert((ends[0] == at || ends[1] == at) && (i == 0 || at >= NODES));
        at = ends[0] + ends[1] - at;
        loads[path->links[i]] += rate;
    }
    ck_assert_int_eq(at, path->ends[1]);
}

START_TEST(no_cable_is_overbooked_and_a_refusal_takes_nothing)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(9);
    int outcomes[2] = {};

    for (int round = 0; round < 100; round++) {
        int64_t loads[2 * NODES + SWITCHES + 2] = {};

        build_at_random(random);
        for (int job = 0; job < JOBS; job++) {
            const int64_t rate = (int64_t)g_rand_int_range(random, 1, 4) * M;
            struct path paths[PATHS];

            for (int i = 0; i < 2 * PATHS; i++)
                paths[i / 2].ends[i % 2] = g_rand_int_range(random, 0, NODES);
            const bool laid = !network_route(network, paths, PATHS, rate);
            outcomes[laid]++;
            for (int i = 0; laid && i < PATHS; i++)
                follow(&paths[i], rate, loads);
        }
        for (int i = 0; i < LENGTH(loads); i++)
            ck_assert(loads[i] == network->links[i].reserved &&
                      loads[i] <= conf->topo->links[i].bandwidth);
        demolish();
    }
    ck_assert(outcomes[false] > 100 && outcomes[true] > 100);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, demolish);
    tcase_add_test(tests, a_full_cable_is_gone_round_until_none_is_left);
    tcase_add_test(tests, circuits_without_a_rate_spread_over_equal_paths);
    tcase_add_test(tests, only_live_cables_and_driven_switches_forward);
    tcase_add_test(tests, a_circuit_makes_way_for_one_that_has_no_other);
    tcase_add_test(tests, a_node_has_a_limit_of_circuits);
    tcase_add_test(tests, nodes_count_as_joined_only_at_the_rate);
    tcase_add_loop_test(tests, a_bad_cable_is_refused, 0, LENGTH(bad_lines));
    tcase_add_test(tests, no_cable_is_overbooked_and_a_refusal_takes_nothing);
}
