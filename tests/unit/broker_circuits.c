/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The order in which circuits are stored, programmed and granted, and what
 * becomes of them after faults. The tests play the one switch. */
#include "tests/unit/world.h"

static struct link agent;
static json_t *table; /* the last that the switch was sent */

static void hear(void)
{
    world_run(100);
    for (json_t *message; (message = g_queue_pop_head(&agent.from_broker));) {
        if (strcmp(wire_op(message), "circuits") == 0) {
            json_decref(table);
            table = json_incref(message);
        }
        json_decref(message);
    }
}

static size_t circuits(void)
{
    return json_array_size(json_object_get(table, "circuits"));
}

static void answer(const char *fields)
{
    link_say(&agent,
             json_of("{'op': 'programmed', 'serial': %lld, %s}",
                     json_integer_value(json_object_get(table, "serial")),
                     fields ? fields : "'faults': {}"));
    link_deliver(&agent);
    world_settle();
    hear();
}

static void connect_switch(void)
{
    link_open(&agent);
    link_say(&agent, json_of("{'op': 'hello', 'role': 'switch', 'node': 's'}"));
    link_deliver(&agent);
    world_settle();
    hear();
}

static void restart(void)
{
    link_close(&agent);
    world_begin();
    connect_switch();
}

static void set_up(void)
{
    world_create(4, 8,
                 "[switch s]\ndriver = bridge\n[links l]\nn1/e = s/p1 10M\n"
                 "n2/e = s/p2 10M\nn2/f = s/p3 10M\n");
    restart();
    answer(nullptr);
}

static void tear_down(void)
{
    link_close(&agent);
    g_clear_pointer(&table, json_decref);
    world_destroy();
}

/* A job on n1 and n2, whose circuit takes all of n1's cable. */
static void start(int job)
{
    slurm_announce(json_of(
        "{'op': 'run', 'run': 'r%d', 'job': %d, 'uid': %d, 'epoch': %lld,"
        " 'wishes': {'fabric-topology': 'ring', 'fabric-bandwidth': '10M'},"
        " 'demand': [{'node': 'n1', 'type': 'a100', 'fabric': 'ee',"
        " 'slots': [0]}, {'node': 'n2', 'type': 'a100', 'fabric': 'ee',"
        " 'slots': [0]}]}",
        job, job, 100 + job, world.epoch));
    hear();
}

static void start_and_grant(void)
{
    start(1);
    answer(nullptr);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
}

static void assert_failed(const char *part)
{
    const char *reason = text_at(world.failures, "r1");

    ck_assert_msg(strstr(reason, part), "%s", reason);
}

static size_t stored(void)
{
    return json_object_size(world.disk[STORE_CIRCUIT]);
}

START_TEST(the_store_comes_first_then_the_switch_then_the_grant)
{
    world.disk_full = true;
    start(1);
    ck_assert_uint_eq(circuits(), 0);
    world.disk_full = false;
    world_run(2000);
    hear();
    ck_assert(circuits() == 1 && stored() == 1);
    ck_assert_int_eq(granted_unit(1, 0, 0), NOWHERE);
    answer(nullptr);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
    end_job(1);
    hear();
    ck_assert(circuits() == 0 && stored() == 0);
}
END_TEST

START_TEST(a_silent_switch_fails_the_run_by_its_deadline)
{
    start(1);
    world_run(ATTACH_TIMEOUT);
    assert_failed("s has not been programmed");
}
END_TEST

START_TEST(a_switch_that_fails_is_named_and_tried_again)
{
    start(1);
    answer("'faults': {}, 'failure': 'no nft'");
    assert_failed("s cannot be programmed: no nft");
    end_job(1);
    hear();
    answer("'faults': {}, 'failure': 'no nft'");
    g_clear_pointer(&table, json_decref);
    world_run(5000);
    hear();
    answer(nullptr);
    start(2);
    answer(nullptr);
    ck_assert_int_ne(granted_unit(2, 0, 0), NOWHERE);
}
END_TEST

START_TEST(a_dead_cable_fails_a_starting_run_and_is_avoided)
{
    start(1);
    answer("'faults': {'p2': 'no carrier'}");
    assert_failed("its circuit cannot take s/p2: no carrier");
    end_job(1);
    hear();
    answer("'faults': {'p2': 'no carrier'}");
    start(2);
    g_autoptr(json_t) toward = json_of("['p1', 'p3']");
    const json_t *entry = json_array_get(json_object_get(table, "circuits"), 0);
    ck_assert(json_equal(json_object_get(entry, "toward"), toward));
}
END_TEST

START_TEST(a_restart_keeps_the_circuits_and_their_room)
{
    start_and_grant();
    g_autoptr(json_t) before = json_incref(json_object_get(table, "circuits"));
    restart();
    ck_assert(json_equal(json_object_get(table, "circuits"), before));
    const json_t *cables =
        json_object_get(ask(json_of("{'op': 'cables'}")), "cables");
    ck_assert_int_eq(number_at(json_array_get(cables, 0), "reserved"),
                     10000000);
    ck_assert_uint_eq(json_object_size(world.failures), 0);
}
END_TEST

START_TEST(a_restart_before_the_grant_plans_once_more)
{
    start(1);
    restart();
    answer(nullptr);
    ck_assert(circuits() == 1 && stored() == 1);
    answer(nullptr);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
}
END_TEST

START_TEST(a_run_whose_circuits_are_lost_is_failed)
{
    start_and_grant();
    if (_i)
        json_object_set_new(json_object_get(world.disk[STORE_CIRCUIT], "0"),
                            "path", json_string("n1/e s/p9 n2"));
    else
        json_object_clear(world.disk[STORE_CIRCUIT]);
    restart();
    assert_failed(_i ? "no longer allows its circuit by n1/e s/p9 n2"
                     : "has lost its circuits");
    ck_assert(circuits() == 0 && stored() == 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_store_comes_first_then_the_switch_then_the_grant);
    tcase_add_test(tests, a_silent_switch_fails_the_run_by_its_deadline);
    tcase_add_test(tests, a_switch_that_fails_is_named_and_tried_again);
    tcase_add_test(tests, a_dead_cable_fails_a_starting_run_and_is_avoided);
    tcase_add_test(tests, a_restart_keeps_the_circuits_and_their_room);
    tcase_add_test(tests, a_restart_before_the_grant_plans_once_more);
    tcase_add_loop_test(tests, a_run_whose_circuits_are_lost_is_failed, 0, 2);
}
