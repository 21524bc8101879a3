/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker's core promises about pins, history, usage and metrics. */
#include "tests/unit/world.h"

static void pin(int unit, int node)
{
    ck_assert_str_eq(
        text_at(ask(json_of("{'op': 'pin', 'device': 'gpu%d', 'node': 'n%d'}",
                            unit, node + 1)),
                "op"),
        "done");
}

static bool as_user;

static json_t *inquire(json_t *request)
{
    if (!as_user)
        return ask(request);
    link_open(&world.client);
    world.client.root = false;
    link_say(&world.client, request);
    world_run(0);
    return world.reply;
}

/* The actions of the events that match, as one borrowed text. */
static const char *actions(const char *filter)
{
    static char text[256];
    const json_t *events = json_object_get(
        inquire(json_of("{'op': 'history', 'last': 20%s}", filter)), "events");

    *text = '\0';
    for (size_t i = 0; i < json_array_size(events); i++) {
        g_strlcat(text, i ? " " : "", sizeof(text));
        g_strlcat(text, text_at(json_array_get(events, i), "action"),
                  sizeof(text));
    }
    return text;
}

static int seconds_used(const char *period)
{
    const json_t *shares = json_object_get(
        inquire(json_of("{'op': 'usage'%s}", period)), "shares");

    return number_at(json_array_get(shares, 0), "seconds");
}

START_TEST(a_pinned_device_goes_to_no_other_node_even_after_a_restart)
{
    begin(2, 8);
    pin(0, 1);
    world_begin();
    run_job(1, 3, 0, 0);
    ck_assert_int_eq(granted_unit(1, 0, 0), NOWHERE);
    ck_assert_int_eq(world.units[0].wired, 1);
    ask(json_of("{'op': 'unpin', 'device': 'gpu0'}"));
    world_run(0);
    ck_assert_int_ne(granted_unit(1, 0, 0), NOWHERE);
}
END_TEST

START_TEST(a_node_waits_for_its_pinned_device_before_it_takes_a_warm_one)
{
    begin(2, 8);
    pin(1, 0);
    run_job(1, 3, 0, 0);
    end_job(1);
    run_job(2, 1, 0, 0);
    ck_assert_int_eq(granted_unit(2, 0, 0), 1);
    world.nodes[0].lingering = true;
    end_job(2);
    run_job(3, 2, 0, 0);
    run_job(4, 0, 1, 0);
    ck_assert_int_eq(granted_unit(4, 1, 0), 0);
    world.nodes[0].lingering = false;
    machine_release(0);
    world_run(0);
    ck_assert_int_eq(granted_unit(3, 0, 1), 1);
}
END_TEST

START_TEST(a_run_from_before_a_pin_is_served_and_the_device_then_goes_back)
{
    begin(1, 8);
    const json_int_t before = world.epoch;
    pin(0, 1);
    world.epoch = before;
    run_job(1, 1, 0, 0);
    ck_assert_int_eq(granted_unit(1, 0, 0), 0);
    ck_assert(!slurm_sees_usable(0));
    end_job(1);
    ck_assert_int_eq(world.units[0].wired, 1);
    ck_assert(slurm_sees_usable(0));
}
END_TEST

START_TEST(a_full_host_keeps_its_pinned_device_and_a_dry_run_moves_nothing)
{
    begin(3, 2);
    pin(0, 0);
    ask(json_of("{'op': 'move', 'device': 'gpu1', 'node': 'n1'}"));
    const json_t *done = ask(json_of(
        "{'op': 'move', 'device': 'gpu2', 'node': 'n1', 'dry_run': true}"));
    ck_assert_str_eq(text_at(done, "displaces"), "gpu1");
    ck_assert_int_eq(world.attaches, 2);
    pin(2, 0);
    ck_assert_int_eq(world.units[0].wired, 0);
    ck_assert_int_eq(world.units[1].wired, NOWHERE);
    ck_assert_str_eq(
        text_at(ask(json_of("{'op': 'pin', 'device': 'gpu1', 'node': 'n1'}")),
                "message"),
        "cannot pin gpu1 to n1: that node has no room for another pinned "
        "device");
}
END_TEST

START_TEST(history_outlives_the_broker_and_keeps_to_its_limit)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    end_job(1);
    run_job(2, 0, 1, 0);
    world_begin();
    ck_assert_str_eq(actions(""),
                     "attached leased released detached attached leased");
    ck_assert_str_eq(actions(", 'job': 1"), "attached leased released");
    world.conf->broker.history_limit = 2;
    world_begin();
    end_job(2);
    ck_assert_str_eq(actions(""), "leased released");
    ck_assert_int_eq(json_object_size(world.disk[STORE_EVENT]), 2);
    ck_assert(json_integer_value(json_object_get(world.reply, "horizon")) > 0);
}
END_TEST

START_TEST(usage_counts_each_device_within_the_period_across_a_restart)
{
    begin(2, 8);
    run_job(1, 1, 1, 0);
    world_run(10000);
    ck_assert_int_eq(seconds_used(""), 20);
    world_begin();
    world_run(5000);
    end_job(1);
    world_run(5000);
    ck_assert_int_eq(seconds_used(""), 30);
    g_autofree char *period = g_strdup_printf(", 'start': %lld, 'end': %lld",
                                              (long long)world.now / 1000 - 9,
                                              (long long)world.now / 1000 - 6);
    ck_assert_int_eq(seconds_used(period), 6);
}
END_TEST

START_TEST(private_jobs_appear_in_no_history_usage_or_metric)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    world_run(2000);
    ck_assert_int_eq(seconds_used(""), 2);
    as_user = true;
    ck_assert_int_eq(seconds_used(""), 0);
    ck_assert_str_eq(actions(", 'job': 1"), "");
    ck_assert_str_eq(actions(", 'uid': 101"), "");
    ck_assert_str_eq(actions(""), "attached");
    g_autofree char *page = core_metrics(world.core);
    ck_assert_ptr_nonnull(strstr(page, "state=\"busy\"} 1\n"));
    ck_assert_ptr_null(strstr(page, "slurm_job"));
    as_user = false;
}
END_TEST

START_TEST(a_restore_keeps_the_usage_clock_and_invents_no_event)
{
    begin(1, 8);
    run_job(1, 1, 0, 0);
    world_run(10000);
    json_object_clear(world.disk[STORE_LEASE]);
    json_object_update_new(
        json_object_get(world.disk[STORE_DEVICE], "d0"),
        json_of("{'wiring': 'unplugged', 'node': null, 'doubts': 1}"));
    world_begin();
    world_run(5000);
    ck_assert_int_eq(seconds_used(""), 15);
    ck_assert_str_eq(actions(""), "attached leased");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests,
                   a_pinned_device_goes_to_no_other_node_even_after_a_restart);
    tcase_add_test(
        tests, a_node_waits_for_its_pinned_device_before_it_takes_a_warm_one);
    tcase_add_test(
        tests, a_run_from_before_a_pin_is_served_and_the_device_then_goes_back);
    tcase_add_test(
        tests, a_full_host_keeps_its_pinned_device_and_a_dry_run_moves_nothing);
    tcase_add_test(tests, history_outlives_the_broker_and_keeps_to_its_limit);
    tcase_add_test(tests,
                   usage_counts_each_device_within_the_period_across_a_restart);
    tcase_add_test(tests, a_restore_keeps_the_usage_clock_and_invents_no_event);
    tcase_add_test(tests, private_jobs_appear_in_no_history_usage_or_metric);
}
