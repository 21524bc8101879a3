/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the broker's core puts a job in a fabric of several enclosures. */
#include "tests/unit/world.h"

/* Names run across the enclosures, so the order of the shelf finds none. */
#define TWO_BOXES                                                              \
    "[enclosure even]\ndevices = d0, d2, d4, d6\n"                             \
    "[enclosure odd]\ndevices = d1, d3, d5, d7\n"
#define TWO_LEAVES                                                             \
    "[switch left]\n[switch right]\n[links l]\nleft = right 100G\n"            \
    "n1 = left 100G\nn2 = right 100G\nn3 = right 100G\n"

enum {
    EVEN = 0x55,
    ODD = 0xaa
};

static void begin_with(const char *lines)
{
    world_create(8, 8, lines);
    world_begin();
}

static unsigned units_of(int job, int node)
{
    unsigned units = 0;

    for (int slot = 0; slot < UNITS_MAX; slot++)
        if (granted_unit(job, node, slot) != NOWHERE)
            units |= 1U << granted_unit(job, node, slot);
    return units;
}

static bool is_in_one_box(unsigned units)
{
    return units && !(units & EVEN) != !(units & ODD);
}

START_TEST(small_jobs_fill_one_group_and_leave_the_other_whole)
{
    begin_with(TWO_BOXES);
    run_job(1, 0x1, 0, 0);
    run_job(2, 0, 0x3, 0);
    run_job(3, 0, 0, 0xf);
    ck_assert_uint_eq(units_of(1, 0) | units_of(2, 1), 0x15);
    ck_assert_uint_eq(units_of(3, 2), ODD);
    ck_assert_str_eq(listed(1, "peer_group"), "odd");
}
END_TEST

START_TEST(a_job_takes_the_enclosure_that_is_fewest_hops_away)
{
    begin_with(TWO_BOXES TWO_LEAVES "even = right 100G\nodd = left 100G\n");
    run_job(1, 0xf, 0, 0);
    run_job(2, 0x10, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), ODD);
    const json_t *grant = json_object_get(world.nodes[0].grants, "r2");
    g_autoptr(json_t) places =
        json_of("[{'class': 'gpu', 'peer_group': 'even', 'peer_kind': "
                "'switch', 'path': ['even', 'right', 'left']}]");
    ck_assert(json_equal(json_object_get(grant, "places"), places));
}
END_TEST

/* The load must outlast a restart of the broker, and go with its job. */
START_TEST(a_job_keeps_clear_of_a_loaded_link)
{
    begin_with("[enclosure a]\ndevices = d0, d1\n[enclosure b]\n"
               "devices = d2, d3\n[enclosure c]\ndevices = d4, d5\n"
               "[switch ab]\n[switch cc]\n[switch top]\n[links l]\n"
               "a = ab 100G\nb = ab 100G\nc = cc 100G\nab = top 100G\n"
               "cc = top 100G\nn1 = top 100G\nn2 = top 100G\n");
    run_job(1, 0x3, 0, 0);
    ck_assert_uint_eq(units_of(1, 0), 0x03);
    world_start_broker();
    world_connect_all();
    world_run(1000);
    if (_i)
        end_job(1);
    run_job(2, 0, 0x3, 0);
    ck_assert_uint_eq(units_of(2, 1), _i ? 0x0c : 0x30);
}
END_TEST

START_TEST(topology_costs_no_move)
{
    begin_with(TWO_BOXES);
    run_job(1, 0x7, 0, 0);
    run_job(2, 0, 0x7, 0);
    end_job(1);
    end_job(2);
    run_job(3, 0, 0, 0x3);
    ck_assert_uint_eq(units_of(3, 2), 0xc0);
    end_job(3);
    run_job(4, 0, 0, 0x3);
    ck_assert_uint_eq(units_of(4, 2), 0xc0);
    ck_assert_int_eq(world.attaches, 8);
    ck_assert_int_eq(world.detaches, 0);
}
END_TEST

START_TEST(warm_devices_are_chosen_by_group_here_and_elsewhere)
{
    begin_with(TWO_BOXES);
    for (int unit = 0; unit < 8; unit++)
        ask(json_of("{'op': 'move', 'device': 'gpu%d', 'node': 'n1'}", unit));
    world_run(1000);
    run_job(1, _i ? 0 : 0xf, _i ? 0xf : 0, 0);
    ck_assert(is_in_one_box(units_of(1, _i)));
    ck_assert_int_eq(world.attaches, 8 + 4 * _i);
}
END_TEST

START_TEST(a_hint_brings_one_group)
{
    unsigned units = 0;

    begin_with(TWO_BOXES);
    link_say(&world.controller,
             json_of("{'op': 'hint', 'job': 1, 'demand': [{'node': 'n2', "
                     "'type': 'a100', 'fabric': 'ee', 'count': 4}]}"));
    world_run(1000);
    for (int unit = 0; unit < 8; unit++)
        units |= (unsigned)(world.units[unit].wired == 1) << unit;
    ck_assert_uint_eq(units, EVEN);
}
END_TEST

START_TEST(a_job_on_several_nodes_stays_on_one_ring)
{
    begin_with("[enclosure box]\ndevices = d0, d1, d2, d3\n"
               "[peers peach]\nkind = ring\ndevices = d4, d5, d6, d7\n");
    run_job(1, 1, 1, 1);
    ck_assert_uint_eq(units_of(1, 0) | units_of(1, 1) | units_of(1, 2), 0x70);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, NULL, world_destroy);
    tcase_add_test(tests, small_jobs_fill_one_group_and_leave_the_other_whole);
    tcase_add_test(tests, a_job_takes_the_enclosure_that_is_fewest_hops_away);
    tcase_add_loop_test(tests, a_job_keeps_clear_of_a_loaded_link, 0, 2);
    tcase_add_test(tests, topology_costs_no_move);
    tcase_add_loop_test(
        tests, warm_devices_are_chosen_by_group_here_and_elsewhere, 0, 2);
    tcase_add_test(tests, a_hint_brings_one_group);
    tcase_add_test(tests, a_job_on_several_nodes_stays_on_one_ring);
}
