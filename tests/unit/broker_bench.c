/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the broker makes of the results of hotgres bench. */
#include "broker/attribute.h"
#include "tests/unit/world.h"

static json_t *result(int unit, double h2d_gbs, double d2h_us)
{
    const char *uuid = listed(unit, "uuid");

    return json_of("{'op': 'bench', 'device': 'gpu%d', 'uuid': '%s',"
                   " 'by': 'a driver', 'figures': {'gflops': 19000,"
                   " 'mem_gbs': 1400, 'h2d_gbs': %f, 'd2h_gbs': 8,"
                   " 'h2d_us': 10, 'd2h_us': %f}}",
                   unit, uuid, h2d_gbs, d2h_us);
}

static json_t *with(json_t *message, const char *key, json_t *value)
{
    json_object_set_new(message, key, value);
    return message;
}

static void accept_result(json_t *message)
{
    ck_assert_str_eq(text_at(ask(message), "op"), "done");
}

static void measure(int unit, double h2d_gbs, double d2h_us)
{
    accept_result(result(unit, h2d_gbs, d2h_us));
}

static const json_t *measured(int unit, const char *name)
{
    g_autofree char *key = g_strdup_printf("gpu%d", unit);

    return attribute_from(g_hash_table_lookup(world.core->names, key),
                          ATTRIBUTE_MEASURED, name);
}

static int degraded_count(void)
{
    return number_at(ask(json_of("{'op': 'info'}")), "degraded");
}

/* Four GPUs that a host has seen. */
static void begin_seen(void)
{
    begin(4, 8);
    run_job(1, 0xf, 0, 0);
    end_job(1);
}

START_TEST(figures_become_attributes)
{
    begin_seen();
    ck_assert_ptr_null(measured(0, "degraded"));
    measure(0, 7.5, 12);
    ck_assert_double_eq(json_number_value(measured(0, "h2d_gbs")), 7.5);
    ck_assert_double_eq(json_number_value(measured(0, "gflops")), 19000);
    ck_assert(json_is_false(measured(0, "degraded")));
    ck_assert_ptr_null(measured(1, "h2d_gbs"));
}
END_TEST

START_TEST(a_device_below_its_own_best_is_degraded_until_it_recovers)
{
    begin_seen();
    measure(0, 8, 12);
    measure(0, 6, 20);
    ck_assert_int_eq(degraded_count(), 0);
    for (int i = 0; i < 20; i++)
        measure(0, 4, 12);
    ck_assert_str_eq(listed(0, "reason"), "h2d_gbs is 4, and its best is 8");
    ck_assert(json_is_true(measured(0, "degraded")));
    measure(0, 8, 25);
    ck_assert_str_eq(listed(0, "reason"), "d2h_us is 25, and its best is 12");
    ck_assert_int_eq(degraded_count(), 1);
    measure(0, 7, 12);
    ck_assert_str_eq(listed(0, "reason"), "null");
    ck_assert_int_eq(degraded_count(), 0);
}
END_TEST

START_TEST(afresh_forgets_the_best)
{
    begin_seen();
    measure(0, 8, 12);
    accept_result(with(result(0, 4, 30), "afresh", json_true()));
    ck_assert_int_eq(degraded_count(), 0);
}
END_TEST

START_TEST(a_device_below_its_type_is_degraded_whenever_it_was_measured)
{
    begin_seen();
    measure(0, 2, 12);
    ck_assert_int_eq(degraded_count(), 0);
    measure(1, 8, 12);
    ck_assert_str_eq(listed(0, "reason"),
                     "h2d_gbs is 2, and its type's median is 8");
    ck_assert(json_is_true(measured(0, "degraded")));
    /* One that is far better does not make the others degraded. */
    measure(2, 7.5, 12);
    measure(3, 30, 2);
    ck_assert_int_eq(degraded_count(), 1);
    g_autofree char *page = core_metrics(world.core);
    ck_assert_ptr_nonnull(strstr(
        page, "hotgres_device_degraded{device=\"gpu0\",type=\"a100\"} 1\n"));
    ck_assert_ptr_nonnull(strstr(
        page, "hotgres_device_degraded{device=\"gpu1\",type=\"a100\"} 0\n"));
}
END_TEST

START_TEST(a_wrong_result_takes_the_figures_away)
{
    begin_seen();
    measure(0, 8, 12);
    accept_result(with(result(0, 8, 12), "wrong", json_string("bad words")));
    measure(1, 8, 12);
    ck_assert_str_eq(listed(0, "reason"), "bad words");
    ck_assert_ptr_null(measured(0, "gflops"));
    ck_assert(json_is_true(measured(0, "degraded")));
}
END_TEST

START_TEST(history_and_verdicts_outlive_the_broker)
{
    begin_seen();
    measure(0, 8, 12);
    measure(0, 4, 12);
    world_start_broker();
    world_connect_all();
    world_run(0);
    ck_assert_int_eq(degraded_count(), 1);
    ck_assert_double_eq(json_number_value(measured(0, "h2d_gbs")), 4);
    measure(0, 5, 12);
    ck_assert_str_eq(listed(0, "reason"), "h2d_gbs is 5, and its best is 8");
}
END_TEST

START_TEST(another_card_in_its_place_has_no_figures)
{
    begin_seen();
    measure(0, 8, 12);
    measure(0, 4, 12);
    g_strlcpy(world.units[0].uuid, "GPU-new", sizeof(world.units[0].uuid));
    unit_report(0);
    world_run(1000);
    ask(json_of("{'op': 'resume', 'device': 'gpu0'}"));
    ck_assert_str_eq(listed(0, "uuid"), "GPU-new");
    ck_assert_ptr_null(measured(0, "h2d_gbs"));
    ck_assert_int_eq(degraded_count(), 0);
}
END_TEST

static void refuse_result(json_t *message, const char *cause)
{
    const char *said = text_at(ask(message), "message");

    ck_assert_msg(said && strstr(said, cause), "%s", said);
    ck_assert_ptr_null(measured(0, "degraded"));
}

START_TEST(bad_results_are_refused)
{
    begin_seen();
    refuse_result(result(0, 0, 12), "h2d_gbs must be a number");
    refuse_result(result(0, 8, 1e10), "d2h_us must be a number");
    refuse_result(with(result(0, 8, 12), "figures", json_true()), "gflops");
    refuse_result(with(result(0, 8, 12), "by", json_null()), "`by` must be");
    refuse_result(with(result(1, 8, 12), "device", json_string("gpu0")),
                  "another device was measured");
}
END_TEST

START_TEST(a_user_cannot_record_figures)
{
    begin_seen();
    json_t *message = result(0, 8, 12);
    link_open(&world.client);
    world.client.root = false;
    link_say(&world.client, message);
    world_run(0);
    ck_assert(
        g_str_has_prefix(text_at(world.reply, "message"), "permission denied"));
    ck_assert_ptr_null(measured(0, "h2d_gbs"));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_test(tests, figures_become_attributes);
    tcase_add_test(tests,
                   a_device_below_its_own_best_is_degraded_until_it_recovers);
    tcase_add_test(tests, afresh_forgets_the_best);
    tcase_add_test(
        tests, a_device_below_its_type_is_degraded_whenever_it_was_measured);
    tcase_add_test(tests, a_wrong_result_takes_the_figures_away);
    tcase_add_test(tests, history_and_verdicts_outlive_the_broker);
    tcase_add_test(tests, another_card_in_its_place_has_no_figures);
    tcase_add_test(tests, bad_results_are_refused);
    tcase_add_test(tests, a_user_cannot_record_figures);
}
