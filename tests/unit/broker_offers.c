/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker's core promises to jobs with wishes. */
#include "tests/unit/world.h"

#define GPU0 "name == 'gpu0'"

static void wish(int job, const char *require, int node, int count)
{
    slurm_ask(job, require, node, count);
    world_run(100);
}

static void accept_job(int job, int node, unsigned slots)
{
    slurm_accept(job, node, slots);
    world_run(100);
}

static void acknowledge(void)
{
    link_say(&world.controller,
             json_of("{'op': 'ack', 'epoch': %lld}", world.epoch));
    world_run(100);
}

START_TEST(a_promise_waits_for_the_mirror_to_be_acknowledged)
{
    begin(2, 8);
    world.deaf = true;
    wish(1, "name == 'gpu1'", 0, 1);
    ck_assert(slurm_sees_usable(0) && !slurm_sees_usable(1));
    ck_assert(!slurm_promise(1));
    acknowledge();
    accept_job(1, 0, 1);
    ck_assert_int_eq(granted_unit(1, 0, 0), 1);
    ck_assert(slurm_sees_usable(1));
}
END_TEST

START_TEST(a_run_from_an_older_mirror_keeps_its_count)
{
    begin(2, 8);
    const json_int_t old = world.epoch;
    world.deaf = true;
    wish(1, GPU0, 0, 1);
    const json_int_t new = world.epoch;
    world.epoch = old;
    slurm_start(2, 0, 3, 0);
    world.epoch = new;
    acknowledge();
    ck_assert_int_ne(granted_unit(2, 1, 1), NOWHERE);
    ck_assert(!slurm_promise(1));
    end_job(2);
    ck_assert(slurm_promise(1) && !slurm_sees_usable(0));
}
END_TEST

START_TEST(a_promise_waits_for_an_older_run_that_has_no_lease_yet)
{
    begin(2, 8);
    link_close(&world.nodes[1].link);
    run_job(2, 0, 3, 0);
    wish(1, GPU0, 0, 1);
    ck_assert(!slurm_promise(1));
    world_connect_all();
    world_run(100);
    ck_assert_int_ne(granted_unit(2, 1, 1), NOWHERE);
    ck_assert(!slurm_promise(1));
}
END_TEST

START_TEST(a_plain_run_passes_over_a_warm_device_that_is_set_aside)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    wish(2, GPU0, 1, 1);
    ck_assert(!slurm_sees_usable(0));
    slurm_say("end", 1);
    run_job(3, 1, 0, 0);
    ck_assert_int_eq(granted_unit(3, 0, 0), 1);
    ck_assert(slurm_promise(2));
}
END_TEST

START_TEST(a_plain_run_that_comes_with_an_ask_leaves_it_its_device)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    slurm_ask(2, GPU0, 1, 1);
    run_job(3, 1, 0, 0);
    ck_assert_int_eq(granted_unit(3, 0, 0), 1);
    ck_assert(slurm_promise(2));
}
END_TEST

START_TEST(a_promise_of_a_whole_device_takes_its_functions_too)
{
    world_create(2, 8, "");
    world.units[1].pci_id = H100;
    world.units[1].parent = 0;
    world_begin();
    wish(1, GPU0, 0, 1);
    ck_assert(slurm_promise(1) && !slurm_sees_usable(1));
    link_say(&world.controller, json_of("{'op': 'withdraw', 'job': 1}"));
    world_run(100);
    ck_assert(slurm_sees_usable(1));
}
END_TEST

START_TEST(a_run_from_an_older_mirror_gets_the_rival_of_what_is_set_aside)
{
    const int plain = _i ? 0 : 1;

    world_create(2, 8, "");
    world.units[plain].pci_id = H100;
    world.units[1].parent = 0;
    world_begin();
    const json_int_t old = world.epoch;
    world.deaf = true;
    wish(1, _i ? "name == 'gpu1'" : GPU0, 0, 1);
    ck_assert(!slurm_sees_usable(plain));
    slurm_announce(json_of("{'op': 'run', 'run': 'r2', 'job': 2, 'uid': 102,"
                           " 'epoch': %lld, 'demand': [{'node': 'n2',"
                           " 'type': 'h100', 'slots': [0]}]}",
                           old));
    acknowledge();
    ck_assert_int_eq(granted_unit(2, 1, 0), plain);
    ck_assert(!slurm_promise(1));
    world.deaf = false;
    end_job(2);
    world_run(1000);
    ck_assert(slurm_promise(1));
}
END_TEST

START_TEST(a_job_ahead_takes_a_promise_once_slurmctld_has_let_go)
{
    begin(1, 8);
    wish(2, GPU0, 0, 1);
    ck_assert(slurm_promise(2));
    wish(1, "true", 1, 1);
    ck_assert(slurm_promise(1) && !slurm_promise(2));
    link_say(&world.controller, json_of("{'op': 'withdraw', 'job': 1}"));
    world_run(100);
    ck_assert(slurm_promise(2));
}
END_TEST

START_TEST(a_job_ahead_that_awaits_an_ack_is_not_passed)
{
    begin(2, 8);
    run_job(8, 1, 0, 0);
    run_job(9, 0, 1, 0);
    ck_assert_int_eq(granted_unit(8, 0, 0), 0);
    wish(2, GPU0, 0, 1);
    world.deaf = true;
    wish(1, "true", 1, 1);
    end_job(8);
    ck_assert(!slurm_promise(2));
    world.deaf = false;
    acknowledge();
    ck_assert(slurm_promise(1) && !slurm_promise(2));
}
END_TEST

START_TEST(of_equal_priorities_the_earlier_submission_comes_first)
{
    begin(1, 8);
    slurm_ask(1, GPU0, 0, 1);
    json_object_set_new(json_object_get(world.asks, "1"), "submitted",
                        json_integer(5));
    wish(2, GPU0, 1, 1);
    ck_assert(slurm_promise(2) && !slurm_promise(1));
}
END_TEST

START_TEST(a_start_that_crosses_a_retraction_is_served)
{
    begin(2, 8);
    wish(2, GPU0, 0, 1);
    link_open(&world.client);
    link_say(&world.client,
             json_of("{'op': 'drain', 'device': 'gpu0', 'reason': 'fan'}"));
    link_deliver(&world.client);
    slurm_ask(1, GPU0, 1, 1);
    link_deliver(&world.controller);
    world_settle();
    accept_job(2, 0, 1);
    ck_assert_int_eq(granted_unit(2, 0, 0), 0);
    ck_assert_int_eq(json_object_size(world.failures), 0);
}
END_TEST

START_TEST(a_drain_or_a_new_attribute_takes_a_promise_back)
{
    begin(2, 8);
    wish(1, "degraded is null", 0, 2);
    ask(json_of("{'op': 'drain', 'device': 'gpu0', 'reason': 'fan'}"));
    ck_assert(!slurm_promise(1) && slurm_sees_usable(1));
    ask(json_of("{'op': 'resume', 'device': 'gpu0'}"));
    ck_assert(slurm_promise(1));
    ask(json_of(
        "{'op': 'set', 'device': 'gpu1', 'attributes': {'degraded': true}}"));
    ck_assert(!slurm_promise(1) && slurm_sees_usable(0));
}
END_TEST

START_TEST(a_run_keeps_its_devices_across_a_restart_of_the_broker)
{
    begin(2, 8);
    wish(2, GPU0, 1, 1);
    slurm_start(1, 1, 0, 0);
    slurm_accept(2, 1, 1);
    world_begin();
    world_run(1000);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
    ck_assert_int_eq(granted_unit(1, 0, 0), 1);
}
END_TEST

START_TEST(a_run_that_a_new_slurmctld_has_adopted_gets_what_was_promised)
{
    begin(2, 8);
    wish(2, GPU0, 1, 1);
    slurm_start(1, 1, 0, 0);
    slurm_accept(2, 1, 1);
    json_object_del(json_object_get(world.runs, "r2"), "offer");
    json_object_del(json_object_get(world.runs, "r2"), "devices");
    slurm_connect();
    world_run(1000);
    ck_assert_int_eq(granted_unit(2, 1, 0), 0);
}
END_TEST

START_TEST(offers_end_with_the_connection_that_asked)
{
    begin(1, 8);
    wish(1, GPU0, 0, 1);
    slurm_connect();
    world_run(100);
    ck_assert(slurm_sees_usable(0));
}
END_TEST

START_TEST(a_device_that_fails_is_replaced_only_by_one_that_matches)
{
    begin(3, 8);
    world.units[0].broken = true;
    wish(1, "name != 'gpu1'", 0, 1);
    slurm_accept(1, 0, 1);
    world_run(ATTACH_TIMEOUT - 1000);
    ck_assert_int_eq(granted_unit(1, 0, 0), 2);
}
END_TEST

START_TEST(a_run_whose_only_match_fails_is_failed)
{
    begin(2, 8);
    world.units[0].broken = true;
    wish(1, GPU0, 0, 1);
    slurm_accept(1, 0, 1);
    world_run(ATTACH_TIMEOUT + 1000);
    ck_assert_int_eq(granted_unit(1, 0, 0), NOWHERE);
    ck_assert(json_object_get(world.failures, "r1"));
}
END_TEST

START_TEST(a_pinned_device_is_promised_only_on_its_node)
{
    begin(1, 8);
    ask(json_of("{'op': 'pin', 'device': 'gpu0', 'node': 'n2'}"));
    wish(1, GPU0, 0, 1);
    ck_assert(!slurm_promise(1));
    const json_t *supply =
        json_object_get(json_object_get(world.offers, "1"), "supply");
    ck_assert_str_eq(text_at(json_array_get(supply, 0), "node"), "n2");
    wish(1, GPU0, 1, 1);
    accept_job(1, 1, 1);
    ck_assert_int_eq(granted_unit(1, 1, 0), 0);
}
END_TEST

START_TEST(a_job_that_starts_later_has_its_devices_given_away_last)
{
    begin(2, 8);
    slurm_ask(1, GPU0, 0, 1);
    json_object_set_new(json_object_get(world.asks, "1"), "begins",
                        json_integer(5000));
    world_run(100);
    run_job(2, 1, 0, 0);
    ck_assert(slurm_sees_usable(0) && !slurm_promise(1));
    ck_assert_int_eq(granted_unit(2, 0, 0), 1);
}
END_TEST

START_TEST(a_function_that_is_promised_keeps_its_whole_device_aside)
{
    world_create(3, 8, "");
    world.units[1].parent = world.units[2].parent = 0;
    world_begin();
    wish(2, "name == 'gpu1'", 0, 1);
    wish(3, GPU0, 1, 1);
    ck_assert(slurm_promise(2) && !slurm_promise(3));
    ck_assert(!slurm_sees_usable(0) && slurm_sees_usable(2));
    run_job(1, 0, 1, 0);
    accept_job(2, 0, 1);
    ck_assert_int_eq(granted_unit(1, 1, 0), 2);
    ck_assert_int_eq(granted_unit(2, 0, 0), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, a_promise_waits_for_the_mirror_to_be_acknowledged);
    tcase_add_test(tests, a_run_from_an_older_mirror_keeps_its_count);
    tcase_add_test(tests,
                   a_promise_waits_for_an_older_run_that_has_no_lease_yet);
    tcase_add_test(tests,
                   a_plain_run_passes_over_a_warm_device_that_is_set_aside);
    tcase_add_test(tests,
                   a_job_ahead_takes_a_promise_once_slurmctld_has_let_go);
    tcase_add_test(tests,
                   a_plain_run_that_comes_with_an_ask_leaves_it_its_device);
    tcase_add_test(tests, a_job_ahead_that_awaits_an_ack_is_not_passed);
    tcase_add_test(tests,
                   of_equal_priorities_the_earlier_submission_comes_first);
    tcase_add_test(tests, a_start_that_crosses_a_retraction_is_served);
    tcase_add_test(tests, a_drain_or_a_new_attribute_takes_a_promise_back);
    tcase_add_test(tests,
                   a_run_keeps_its_devices_across_a_restart_of_the_broker);
    tcase_add_test(
        tests, a_run_that_a_new_slurmctld_has_adopted_gets_what_was_promised);
    tcase_add_test(tests,
                   a_function_that_is_promised_keeps_its_whole_device_aside);
    tcase_add_test(tests, offers_end_with_the_connection_that_asked);
    tcase_add_test(tests,
                   a_device_that_fails_is_replaced_only_by_one_that_matches);
    tcase_add_test(tests, a_run_whose_only_match_fails_is_failed);
    tcase_add_test(tests, a_pinned_device_is_promised_only_on_its_node);
    tcase_add_test(tests,
                   a_job_that_starts_later_has_its_devices_given_away_last);
    tcase_add_test(tests, a_promise_of_a_whole_device_takes_its_functions_too);
    tcase_add_loop_test(
        tests, a_run_from_an_older_mirror_gets_the_rival_of_what_is_set_aside,
        0, 2);
}
